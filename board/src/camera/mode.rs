//! What a driver's answer means.

use v4l::format::{Colorspace, FieldOrder, Quantization};

use super::driver::{Code, Mode};
use crate::colour::{Colour, Matrix, Range};
use crate::error::Problem;
use crate::frame::{Format, Layout};
use crate::options::Encoding;

/// Where modes cost the same, the earlier wins. A code with an M has each plane in memory of its own.
const RAW_FORMATS: [(&Code, Format); 27] = [
    (b"YUYV", Format::Yuyv),
    (b"UYVY", Format::Uyvy),
    (b"NV12", Format::Nv12),
    (b"NM12", Format::Nv12),
    (b"NV21", Format::Nv21),
    (b"NM21", Format::Nv21),
    (b"YU12", Format::Yuv420),
    (b"YM12", Format::Yuv420),
    (b"YV12", Format::Yvu420),
    (b"YM21", Format::Yvu420),
    (b"YVYU", Format::Yvyu),
    (b"VYUY", Format::Vyuy),
    (b"NV16", Format::Nv16),
    (b"NM16", Format::Nv16),
    (b"NV61", Format::Nv61),
    (b"NM61", Format::Nv61),
    (b"422P", Format::Yuv422),
    (b"YM16", Format::Yuv422),
    (b"411P", Format::Yuv411),
    (b"YM24", Format::Yuv444),
    (b"RGB3", Format::Rgb),
    (b"BGR3", Format::Bgr),
    (b"XB24", Format::Rgba),
    (b"AB24", Format::Rgba),
    (b"XR24", Format::Bgra),
    (b"AR24", Format::Bgra),
    (b"GREY", Format::Grey),
];

/// Drivers round a buffer up to whole pages, and a row to a multiple of at least this many bytes.
const PAGE: usize = 4096;
const ROW_ALIGNMENT: usize = 16;

pub(super) fn known_formats() -> impl Iterator<Item = (Code, Encoding)> {
    let raw = RAW_FORMATS.into_iter().map(|(code, format)| (*code, Encoding::Raw(format)));
    raw.chain([*b"MJPG", *b"JPEG"].map(|code| (code, Encoding::Mjpeg)))
}

pub(super) fn encoding_of(code: Code) -> Option<Encoding> {
    known_formats().find(|(known, _)| *known == code).map(|(_, encoding)| encoding)
}

pub(super) fn name_of(code: Code) -> String {
    // The last bit marks a big-endian variant.
    let name = String::from_iter(code.map(|byte| char::from(byte & 0x7f)));
    format!("{}{}", name.trim(), if code[3] > 0x7f { "-BE" } else { "" })
}

pub(super) fn layout(mode: &Mode, format: Format) -> Result<Layout, Problem> {
    if let Ok(FieldOrder::SequentialTB | FieldOrder::SequentialBT) = mode.field.try_into() {
        return Err(Problem::NoUsableFormat("one field after the other".into()));
    }
    let unpadded = Layout::new(format, mode.size)?.with_colour(colour(mode, format));
    match mode.planes[..] {
        [(stride, size)] => {
            let padded = |stride| unpadded.with_stride(stride).map(|it| (it, it.bytes(), it.padded_bytes()));
            settle(stride, size, unpadded.row_bytes(0), padded)
        }
        ref planes if planes.len() == format.planes().len() => {
            planes.iter().enumerate().try_fold(unpadded, |layout, (plane, &(stride, size))| {
                let padded = |stride| {
                    let layout = layout.with_plane_stride(plane, stride)?;
                    Ok((layout, layout.plane_bytes(plane), stride.saturating_mul(layout.rows(plane))))
                };
                settle(stride, size, layout.row_bytes(plane), padded)
            })
        }
        ref planes => Err(Problem::NoUsableFormat(format!("{} in {} planes", name_of(mode.code), planes.len()))),
    }
}

/// Believes a stated stride that fits the stated `size`. Otherwise the size decides, if it can mean only one thing.
///
/// `padded` gives a stride's layout, and its bytes without and with the last row's padding.
fn settle(
    stride: usize,
    size: usize,
    row_bytes: usize,
    padded: impl Fn(usize) -> Result<(Layout, usize, usize), Problem>,
) -> Result<Layout, Problem> {
    let fitting = |stride| match padded(stride)? {
        (_, needed, _) if size != 0 && size < needed => Err(Problem::ShortBuffer { needed, found: size }),
        (layout, ..) => Ok(layout),
    };
    fitting(stride).or_else(|contradiction| {
        let (unpadded, bytes, _) = padded(row_bytes)?;
        if size == bytes || size == bytes.next_multiple_of(PAGE) {
            return Ok(unpadded);
        }
        let implied = (size as u64 * row_bytes as u64 / bytes as u64) as usize;
        match padded(implied) {
            Ok((layout, _, whole)) if whole == size && implied.is_multiple_of(ROW_ALIGNMENT) => Ok(layout),
            _ if stride == 0 => fitting(row_bytes),
            _ => Err(contradiction),
        }
    })
}

/// Where the driver leaves matrix or range open, `videodev2.h` derives them from the colour space.
fn colour(mode: &Mode, format: Format) -> Colour {
    let space = Colorspace::try_from(mode.colorspace).unwrap_or(Colorspace::Default);
    // The numbers are those of `enum v4l2_ycbcr_encoding`. SMPTE 240M is all but BT.709.
    let matrix = match (mode.ycbcr_enc, space) {
        (2 | 4 | 8, _) | (0, Colorspace::Rec709 | Colorspace::DCIP3 | Colorspace::SMPTE240M) => Matrix::Bt709,
        (6 | 7, _) | (0, Colorspace::Rec2020) => Matrix::Bt2020,
        _ => Matrix::Bt601,
    };
    let range = match (Quantization::try_from(mode.quantization), space) {
        (Ok(Quantization::LimitedRange), _) => Range::Limited,
        (Ok(Quantization::FullRange), _) | (_, Colorspace::JPEG) => Range::Full,
        _ if format.is_yuv() => Range::Limited,
        _ => Range::Full,
    };
    Colour { matrix, range }
}
