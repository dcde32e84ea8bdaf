//! Where recorded frames go. Nothing is ever overwritten, and what a failure leaves is whole.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use forewarn_board::{Fit, Frame, Rate, Recording, Resizer, list_pictures};
use forewarn_pipeline::Staged;
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

pub enum Store {
    Video(Video),
    Pictures { folder: PathBuf, count: u64 },
}

pub struct Video {
    file: Arc<File>,
    /// `None` for standard output.
    path: Option<PathBuf>,
    recording: Option<Recording<Arc<File>>>,
    /// The length of the file's whole frames.
    whole: u64,
}

impl Store {
    pub fn create(path: &Path) -> Result<Self> {
        let video = |file, path| Ok(Self::Video(Video { file: Arc::new(file), path, recording: None, whole: 0 }));
        if path == "-" {
            ensure!(
                !io::stdout().is_terminal(),
                "standard output is a terminal; pipe it to a player, such as `ffplay -`"
            );
            return video(io::stdout().as_fd().try_clone_to_owned()?.into(), None);
        }
        let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        match path.extension().filter(|_| !is_folder) {
            None => {
                fs::create_dir_all(path).context("cannot make this folder")?;
                ensure!(list_pictures(path)?.is_empty(), "holds pictures already; name a new folder");
                Ok(Self::Pictures { folder: path.to_owned(), count: 0 })
            }
            Some(extension) if extension.eq_ignore_ascii_case("y4m") => match File::create_new(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => bail!("exists already; name a new file"),
                file => video(file?, Some(path.to_owned())),
            },
            Some(_) => bail!("a recording is a .y4m file or a folder; end a folder's name with /"),
        }
    }

    /// `rate` counts only for the first frame.
    pub fn save(&mut self, frame: Frame<'_>, time: Duration, rate: Rate) -> Result<()> {
        match self {
            Self::Video(Video { file, path, recording, whole }) => {
                recording
                    .get_or_insert_with(|| Recording::new(file.clone(), frame.layout(), rate))
                    .push(frame, time)?;
                if path.is_some() {
                    *whole = file.stream_position()?;
                }
            }
            Self::Pictures { folder, count } => {
                let size = frame.layout().window().size;
                let mut rgb = vec![0; 3 * size.pixels()];
                Resizer::new(size, Fit::Stretch).resize(frame, &mut rgb);
                let picture = Staged::new(&folder.join(format!("{count:06}.png")))?;
                let encoder = PngEncoder::new(picture.file());
                encoder.write_image(&rgb, size.width as u32, size.height as u32, ExtendedColorType::Rgb8)?;
                picture.commit()?;
                *count += 1;
            }
        }
        Ok(())
    }

    /// Cuts off a frame for which the disk had no room, and removes a file without frames.
    pub fn close(self) -> io::Result<()> {
        match self {
            Self::Video(Video { path: Some(path), whole: 0, .. }) => fs::remove_file(path),
            Self::Video(Video { path: Some(_), file, whole, .. }) => file.set_len(whole).and_then(|()| file.sync_all()),
            _ => Ok(()),
        }
    }
}
