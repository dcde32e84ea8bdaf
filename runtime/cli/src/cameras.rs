use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use forewarn_board::{Choices, Identity, Node, Offer, Problem, list_cameras};
use forewarn_outputs::printable;
use tabwriter::TabWriter;

pub fn execute() -> Result<()> {
    let nodes = list_cameras();
    if nodes.iter().all(|node| matches!(node.camera, Err(Problem::NotACamera(_)))) {
        log::warn!(
            "there is no camera among /dev/video*; check its cable and driver, or pipe its frames in with --live"
        );
    }
    let mut out = TabWriter::new(io::stdout());
    nodes.iter().try_for_each(|node| describe(&mut out, node))?;
    Ok(out.flush()?)
}

fn describe(out: &mut impl Write, Node { path, links, camera }: &Node) -> io::Result<()> {
    let (summary, offers) = match camera {
        Ok(abilities) => {
            let Identity { model, driver, bus, .. } = &abilities.identity;
            (format!("{model} ({driver}, {bus})"), &abilities.offers[..])
        }
        Err(Problem::NotACamera(why)) => return writeln!(out, "{}: no camera, {why}", path.display()),
        Err(problem) => (problem.to_string(), &[][..]),
    };
    writeln!(out, "{}: {}", path.display(), printable(&summary))?;
    for link in links {
        writeln!(out, "  {}", printable(&link.to_string_lossy()))?;
    }
    let mut unsupported = Vec::new();
    for Offer { code, encoding, sizes, rates } in offers {
        match (encoding, spell(rates)) {
            (Some(format), rates) => {
                let rates = if rates.is_empty() { rates } else { rates + " fps" };
                writeln!(out, "  {format} ({code})\t{}\t{rates}", spell(sizes))?;
            }
            (None, _) => unsupported.push(printable(code).to_string()),
        }
    }
    unsupported.dedup();
    if unsupported.is_empty() { Ok(()) } else { writeln!(out, "  not supported: {}", unsupported.join(", ")) }
}

fn spell(choices: &Choices<impl Display>) -> String {
    match choices {
        Choices::Listed(all) => all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        Choices::Between(least, most) => format!("{least} to {most}"),
    }
}

#[cfg(test)]
mod tests {
    use forewarn_board::Abilities;

    use super::*;

    #[test]
    fn a_camera_is_listed_with_its_links_and_modes_and_its_name_stays_text() {
        let offer = |code: &str, sizes, rates| Offer { code: code.into(), encoding: code.parse().ok(), sizes, rates };
        let sizes = |text: &str| Choices::Listed(vec![text.parse().unwrap()]);
        let offers = vec![
            offer(
                "MJPG",
                sizes("1280x720"),
                Choices::Listed(["30000/1001", "15"].map(|it| it.parse().unwrap()).into()),
            ),
            offer("NV12", Choices::Between("8x8".parse().unwrap(), "64x48".parse().unwrap()), Choices::Listed(vec![])),
            offer("H264", sizes("640x480"), Choices::Listed(vec![])),
            offer("H264", sizes("1280x720"), Choices::Listed(vec![])),
        ];
        let mut identity = Identity::default();
        (identity.model, identity.driver, identity.bus) = ("Eye\x1b[2J".into(), "uvcvideo".into(), "usb-1".into());
        let camera = Ok(Abilities { identity, offers });
        let mut out = Vec::new();
        describe(&mut out, &Node { path: "/dev/video0".into(), links: vec!["/dev/v4l/by-id/eye".into()], camera })
            .unwrap();
        let expected = "/dev/video0: Eye\\u{1b}[2J (uvcvideo, usb-1)\n  /dev/v4l/by-id/eye\n  \
            mjpeg (MJPG)\t1280x720\t29.97, 15 fps\n  nv12 (NV12)\t8x8 to 64x48\t\n  not supported: H264\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
