//! The built-in bundle on a built-in clip, through the same pipeline as any camera.

mod clip;
mod screen;
mod story;

use std::env;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use forewarn_outputs::{Config, HttpConfig, Listen, Outputs};
use forewarn_pipeline::{Bundle, Camera, Event, Settings, Sink};
use parking_lot::Mutex;

use self::clip::Player;
use self::screen::Screen;
use self::story::Story;
use crate::{load, options, run, signals};

struct Audience {
    story: Mutex<Story>,
    /// Without one, the story is told in plain lines.
    screen: Option<Screen>,
}

impl Sink for Audience {
    fn send(&self, event: Event) -> io::Result<()> {
        let Event::Verdict(verdict) = event else { return Ok(()) };
        let mut story = self.story.lock();
        story.verdicts.push(verdict);
        match &self.screen {
            Some(screen) => screen.draw(&story),
            None => story.write_line(&mut io::stdout()),
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Play the clip over and over on the live page, at this port of loopback or at IP:PORT [without a value: 7470]
    #[arg(long, value_name = "PORT")]
    http: Option<Option<Listen>>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        match self.http {
            Some(listen) => serve(listen.unwrap_or_default()),
            None => tell(),
        }
    }
}

fn serve(listen: Listen) -> Result<()> {
    let stop = signals::stop_flag()?;
    let (bundle, player) = (load::bundle(None)?, Player::endless(clip::film()?.leak()));
    let http = Some(HttpConfig { listen, ..HttpConfig::default() });
    let page = Outputs::open(&Config { http, ..Config::default() }, false)?;
    log::info!("open it in a browser; Ctrl-C ends the demo");
    play(&bundle, player, &page, &stop)
}

fn play(bundle: &Bundle, player: Player, sink: &dyn Sink, stop: &AtomicBool) -> Result<()> {
    let camera = Camera { name: "demo".into(), feed: Box::new(player), live: false };
    run::check(forewarn_pipeline::run(bundle, vec![camera], &Settings::new(options::usable_cpus()), sink, stop)?)
}

fn tell() -> Result<()> {
    let stop = signals::stop_flag()?;
    let bundle = load::bundle(None)?;
    let thresholds = bundle.calibration().map_err(|_| anyhow!("the built-in bundle is not calibrated"))?.thresholds;
    let shots = clip::film()?.leak();
    let is_drawn = io::stdout().is_terminal()
        && env::var_os("TERM").is_none_or(|term| term != "dumb")
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());

    let story = Mutex::new(Story { shots, thresholds, verdicts: Vec::new() });
    let audience = Audience { story, screen: is_drawn.then(Screen::open).transpose()? };
    play(&bundle, Player::new(shots, is_drawn), &audience, &stop)?;
    drop(audience.screen);
    if !stop.load(Ordering::Relaxed) {
        audience.story.into_inner().write_summary(io::stdout())?;
    }
    Ok(())
}
