//! Pictures as people have them.

use std::fs;
use std::io::Cursor;
use std::time::Duration;

use forewarn_board::{Fit, Kind, Next, Options, Picture, Problem, Size, Source, Target};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, LumaA, Rgb, RgbImage, Rgba};
use tempfile::tempdir;

const TARGET: Target = Target { size: Size { width: 32, height: 32 }, fit: Fit::Crop };

fn encoded(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    picture.into().write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn decoded(file: &[u8]) -> Vec<u8> {
    Picture::from_encoded(file).unwrap().frame().bytes().to_vec()
}

fn texture() -> RgbImage {
    RgbImage::from_fn(45, 37, |x, y| Rgb([x * 5, y * y, x * y + 40].map(|value| value as u8)))
}

#[test]
fn a_folder_gives_its_pictures_in_name_order_and_goes_on_after_a_bad_one() {
    let folder = tempdir().unwrap();
    let png = encoded(texture(), ImageFormat::Png);
    for name in ["b.PNG", "a10.png", "a2.Jpeg", ".hidden.png", "notes.txt", "png"] {
        fs::write(folder.path().join(name), &png).unwrap();
    }
    fs::write(folder.path().join("a3.png"), "").unwrap();
    fs::create_dir(folder.path().join("folder.png")).unwrap();
    std::os::unix::fs::symlink("gone", folder.path().join("link.png")).unwrap();

    let mut source = Source::open(folder.path(), &Options::default(), TARGET).unwrap();
    assert_eq!(source.kind(), Kind::Pictures);
    let mut seen = Vec::new();
    while let Next::Picture(file) = source.next(Duration::ZERO).unwrap() {
        let readable = file.decode().inspect_err(|error| assert_eq!(error.path, file.path())).is_ok();
        seen.push(format!("{} {readable}", file.path().file_name().unwrap().display()));
    }
    assert_eq!(seen, ["a10.png true", "a2.Jpeg true", "a3.png false", "b.PNG true", "link.png false"]);
}

#[test]
fn a_folder_without_pictures_is_an_error() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("._a.png"), "").unwrap();
    assert!(matches!(
        Source::open(folder.path(), &Options::default(), TARGET).err().unwrap().problem,
        Problem::EmptyFolder
    ));
}

#[test]
fn grey_alpha_palette_and_sixteen_bits_become_rgb() {
    let png = |picture: DynamicImage| decoded(&encoded(picture, ImageFormat::Png));
    assert_eq!(png(ImageBuffer::from_pixel(1, 1, Luma([9u8])).into()), [9, 9, 9]);
    assert_eq!(png(ImageBuffer::from_pixel(1, 1, LumaA([200 * 257u16, 5])).into()), [200, 200, 200]);
    assert_eq!(png(ImageBuffer::from_pixel(1, 1, Rgba([1u8, 2, 3, 4])).into()), [1, 2, 3]);
    assert_eq!(png(ImageBuffer::from_pixel(1, 1, Rgb([0, 128 * 257, u16::MAX])).into()), [0, 128, 255]);
    assert_eq!(decoded(&encoded(RgbImage::from_pixel(1, 1, Rgb([7, 80, 250])), ImageFormat::Gif)), [7, 80, 250]);
}

#[test]
fn lossless_formats_give_the_same_pixels() {
    for format in [ImageFormat::Png, ImageFormat::Bmp, ImageFormat::Pnm, ImageFormat::Tiff, ImageFormat::WebP] {
        assert_eq!(decoded(&encoded(texture(), format)), texture().into_raw(), "{format:?}");
    }
}

#[test]
fn a_photograph_is_turned_upright() {
    let white_on_the_left = RgbImage::from_fn(16, 8, |x, _| Rgb([if x < 8 { 255 } else { 0 }; 3]));
    let turn_clockwise = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    let mut file = Vec::new();
    let mut encoder = JpegEncoder::new(&mut file);
    encoder.set_exif_metadata(turn_clockwise.to_vec()).unwrap();
    white_on_the_left.write_with_encoder(encoder).unwrap();

    let picture = Picture::from_encoded(&file).unwrap();
    assert_eq!(picture.frame().layout().size(), Size { width: 8, height: 16 });
    let (top, bottom) = picture.frame().bytes().split_at(8 * 8 * 3);
    assert!(top.iter().all(|&value| value > 250) && bottom.iter().all(|&value| value < 5));
}

#[test]
fn a_file_cut_short_is_refused_and_not_filled_in() {
    use ImageFormat::*;
    for format in [Jpeg, Png, Bmp, Pnm, Tiff, WebP, Gif] {
        let file = encoded(texture(), format);
        for tenths in 0..10 {
            assert!(Picture::from_encoded(&file[..file.len() * tenths / 10]).is_err(), "{format:?} {tenths}");
        }
    }
}

#[test]
fn a_size_past_the_limit_is_refused_from_the_header() {
    assert!(matches!(Picture::from_encoded(b"P6 30000 30000 255\n"), Err(Problem::BadSize(_))));
}
