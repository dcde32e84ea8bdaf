//! Picture files: finding them, and decoding them.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufRead, Cursor, Seek};
use std::path::{Path, PathBuf};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::error::{Error, Problem};
use crate::frame::{Format, Frame, Layout, Size};
use crate::region::Region;

pub(crate) const EXTENSIONS: [&str; 13] =
    ["png", "jpg", "jpeg", "jfif", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm", "pnm"];

pub(crate) fn is_named_as_picture(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The pictures directly inside `folder`, in the byte order of their names, without dotfiles. There may be none.
pub fn list_pictures(folder: &Path) -> Result<Vec<PictureFile>, Error> {
    let list = || -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            // A dangling link stays in, to be reported as unreadable.
            if !hidden && is_named_as_picture(&path) && fs::metadata(&path).map_or(true, |found| found.is_file()) {
                paths.push(path);
            }
        }
        paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        Ok(paths)
    };
    Ok(list().map_err(|error| Problem::Io(error).at(folder))?.into_iter().map(PictureFile::new).collect())
}

/// A picture that has not been read yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PictureFile {
    path: PathBuf,
    region: Option<Region>,
}

impl PictureFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, region: None }
    }

    pub(crate) fn with_region(self, region: Option<Region>) -> Self {
        Self { region, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn decode(&self) -> Result<Picture, Error> {
        let read = || {
            let Picture { layout, rgb } = Picture::read(io::BufReader::new(fs::File::open(&self.path)?))?;
            Ok(Picture { layout: self.region.map_or(Ok(layout), |region| layout.with_region(region))?, rgb })
        };
        read().map_err(|problem: Problem| problem.at(&self.path))
    }
}

/// A decoded picture: upright, in 8-bit RGB, with any alpha dropped.
pub struct Picture {
    layout: Layout,
    rgb: Vec<u8>,
}

impl Picture {
    /// Decodes the contents of a picture file.
    pub fn from_encoded(bytes: &[u8]) -> Result<Self, Problem> {
        Self::read(Cursor::new(bytes))
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame::new(self.layout, &self.rgb).expect("the layout was made for these bytes")
    }

    fn read(contents: impl BufRead + Seek) -> Result<Self, Problem> {
        let reader = ImageReader::new(contents).with_guessed_format()?;
        let is_jpeg = reader.format() == Some(ImageFormat::Jpeg);
        let (mut picture, orientation) = if is_jpeg { decode_jpeg(reader.into_inner())? } else { decode(reader)? };
        picture.apply_orientation(orientation);
        let rgb = picture.into_rgb8();
        Ok(Self { layout: Layout::new(Format::Rgb, size_of(rgb.dimensions()))?, rgb: rgb.into_raw() })
    }
}

fn decode(mut reader: ImageReader<impl BufRead + Seek>) -> Result<(DynamicImage, Orientation), Problem> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * Size::MAX_PIXELS as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(bad)?;
    size_of(decoder.dimensions()).checked()?;
    let orientation = decoder.orientation().map_err(bad)?;
    Ok((DynamicImage::from_decoder(decoder).map_err(bad)?, orientation))
}

/// Calls `image`'s own decoder directly, since `image` has it fill in what a cut file lacks.
fn decode_jpeg(contents: impl BufRead + Seek) -> Result<(DynamicImage, Orientation), Problem> {
    let mut decoder = JpegDecoder::new_with_options(contents, jpeg_options().set_strict_mode(false));
    decoder.set_incremental_mode(true);
    decoder.decode_headers().map_err(bad)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    Size { width, height }.checked()?;
    let mut rgb = RgbImage::new(width as u32, height as u32);
    decoder.decode_into(&mut rgb).map_err(bad)?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    Ok((rgb.into(), orientation.unwrap_or(Orientation::NoTransforms)))
}

/// The portable routines give the same pixels on every architecture. The caller checks the size.
pub(crate) fn jpeg_options() -> DecoderOptions {
    DecoderOptions::default().set_use_unsafe(false).set_max_width(usize::MAX).set_max_height(usize::MAX)
}

fn size_of((width, height): (u32, u32)) -> Size {
    Size { width: width as usize, height: height as usize }
}

fn bad(cause: impl Display) -> Problem {
    Problem::BadPicture(cause.to_string().trim().to_owned())
}
