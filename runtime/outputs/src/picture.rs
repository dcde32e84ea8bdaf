use base64::prelude::{BASE64_STANDARD, Engine};
use forewarn_pipeline::Pixels;
use png::{ColorType, Compression, Encoder, EncodingError};

/// As a PNG in base64. A camera's noise leaves little to compress, so no time is spent on trying.
pub(crate) fn encode(Pixels { size, rgb }: &Pixels) -> Result<String, EncodingError> {
    let mut png = Vec::with_capacity(rgb.len() + size.height + 128);
    let mut encoder = Encoder::new(&mut png, size.width as u32, size.height as u32);
    encoder.set_color(ColorType::Rgb);
    encoder.set_compression(Compression::NoCompression);
    encoder.write_header()?.write_image_data(rgb)?;
    Ok(BASE64_STANDARD.encode(png))
}
