//! The part of `linux/videodev2.h` that forewarn and the `v4l` crate use, under the names that bindgen gives it.
//!
//! The published crate runs bindgen on every machine that builds it, and so fails where libclang is missing. The
//! kernel never changes this ABI, so it is written down here instead, and tested against the header.

#![no_std]
#![allow(non_camel_case_types, non_upper_case_globals)]

use core::ffi::{c_char, c_ulong, c_void};

pub use libc::{time_t, timeval};

pub const V4L2_CTRL_FLAG_NEXT_CTRL: u32 = 0x8000_0000;
pub const V4L2_CTRL_FLAG_NEXT_COMPOUND: u32 = 0x4000_0000;
pub const v4l2_frmsizetypes_V4L2_FRMSIZE_TYPE_DISCRETE: u32 = 1;
pub const v4l2_frmsizetypes_V4L2_FRMSIZE_TYPE_CONTINUOUS: u32 = 2;
pub const v4l2_frmsizetypes_V4L2_FRMSIZE_TYPE_STEPWISE: u32 = 3;
pub const v4l2_frmivaltypes_V4L2_FRMIVAL_TYPE_DISCRETE: u32 = 1;
pub const v4l2_frmivaltypes_V4L2_FRMIVAL_TYPE_CONTINUOUS: u32 = 2;
pub const v4l2_frmivaltypes_V4L2_FRMIVAL_TYPE_STEPWISE: u32 = 3;

pub type v4l2_std_id = u64;

macro_rules! layouts {
    ($($kind:tt $name:ident $(: $repr:ident)? { $($field:ident: $type:ty),* $(,)? })*) => {
        $(
            #[repr(C $(, $repr)?)]
            #[derive(Clone, Copy)]
            pub $kind $name { $(pub $field: $type),* }
        )*

        /// The name and size of each type, and the name and offset of each of its fields.
        pub const LAYOUTS: &[(&str, usize, &[(&str, usize)])] = &[$((
            stringify!($name),
            size_of::<$name>(),
            &[$((stringify!($field), core::mem::offset_of!($name, $field))),*],
        )),*];
    };
}

layouts! {
    struct v4l2_capability {
        driver: [u8; 16], card: [u8; 32], bus_info: [u8; 32], version: u32, capabilities: u32, device_caps: u32,
        reserved: [u32; 3],
    }
    struct v4l2_fract { numerator: u32, denominator: u32 }

    struct v4l2_fmtdesc { index: u32, type_: u32, flags: u32, description: [u8; 32], pixelformat: u32, _rest: [u32; 4] }
    struct v4l2_format { type_: u32, fmt: v4l2_format__bindgen_ty_1 }
    union v4l2_format__bindgen_ty_1 {
        pix: v4l2_pix_format, pix_mp: v4l2_pix_format_mplane, raw_data: [u8; 200], _alignment: *mut c_void,
    }
    struct v4l2_pix_format {
        width: u32, height: u32, pixelformat: u32, field: u32, bytesperline: u32, sizeimage: u32, colorspace: u32,
        priv_: u32, flags: u32, ycbcr_enc: u32, quantization: u32, xfer_func: u32,
    }
    struct v4l2_pix_format_mplane {
        width: u32, height: u32, pixelformat: u32, field: u32, colorspace: u32, plane_fmt: [v4l2_plane_pix_format; 8],
        num_planes: u8, flags: u8, ycbcr_enc: u8, quantization: u8, xfer_func: u8, reserved: [u8; 7],
    }
    struct v4l2_plane_pix_format { sizeimage: u32, bytesperline: u32, reserved: [u16; 6] }

    struct v4l2_frmsizeenum {
        index: u32, pixel_format: u32, type_: u32, __bindgen_anon_1: v4l2_frmsizeenum__bindgen_ty_1, reserved: [u32; 2],
    }
    union v4l2_frmsizeenum__bindgen_ty_1 { discrete: v4l2_frmsize_discrete, stepwise: v4l2_frmsize_stepwise }
    struct v4l2_frmsize_discrete { width: u32, height: u32 }
    struct v4l2_frmsize_stepwise {
        min_width: u32, max_width: u32, step_width: u32, min_height: u32, max_height: u32, step_height: u32,
    }
    struct v4l2_frmivalenum {
        index: u32, pixel_format: u32, width: u32, height: u32, type_: u32,
        __bindgen_anon_1: v4l2_frmivalenum__bindgen_ty_1, reserved: [u32; 2],
    }
    union v4l2_frmivalenum__bindgen_ty_1 { discrete: v4l2_fract, stepwise: v4l2_frmival_stepwise }
    struct v4l2_frmival_stepwise { min: v4l2_fract, max: v4l2_fract, step: v4l2_fract }

    struct v4l2_streamparm { type_: u32, parm: v4l2_streamparm__bindgen_ty_1 }
    union v4l2_streamparm__bindgen_ty_1 { capture: v4l2_captureparm, output: v4l2_outputparm, raw_data: [u8; 200] }
    struct v4l2_captureparm { capability: u32, capturemode: u32, timeperframe: v4l2_fract, _rest: [u32; 6] }
    struct v4l2_outputparm { capability: u32, outputmode: u32, timeperframe: v4l2_fract, _rest: [u32; 6] }

    struct v4l2_requestbuffers { count: u32, type_: u32, memory: u32, _rest: [u32; 2] }
    struct v4l2_buffer {
        index: u32, type_: u32, bytesused: u32, flags: u32, field: u32, timestamp: timeval, timecode: [u32; 4],
        sequence: u32, memory: u32, m: v4l2_buffer__bindgen_ty_1, length: u32, _rest: [u32; 2],
    }
    union v4l2_buffer__bindgen_ty_1 { offset: u32, userptr: c_ulong, planes: *mut v4l2_plane }
    struct v4l2_plane {
        bytesused: u32, length: u32, m: v4l2_buffer__bindgen_ty_1, data_offset: u32, reserved: [u32; 11],
    }

    struct v4l2_control { id: u32, value: i32 }
    struct v4l2_query_ext_ctrl {
        id: u32, type_: u32, name: [c_char; 32], minimum: i64, maximum: i64, step: u64, default_value: i64, flags: u32,
        _rest: [u32; 39],
    }
    struct v4l2_querymenu: packed { id: u32, index: u32, __bindgen_anon_1: v4l2_querymenu__bindgen_ty_1, reserved: u32 }
    union v4l2_querymenu__bindgen_ty_1: packed { name: [u8; 32], value: i64 }
    struct v4l2_ext_control: packed {
        id: u32, size: u32, reserved2: u32, __bindgen_anon_1: v4l2_ext_control__bindgen_ty_1,
    }
    union v4l2_ext_control__bindgen_ty_1: packed {
        value: i32, value64: i64, string: *mut c_char, p_u8: *mut u8, p_u16: *mut u16, p_u32: *mut u32,
        ptr: *mut c_void,
    }

    // Of these v4l takes only the size, which is part of an ioctl's number.
    struct v4l2_audio { _rest: [u32; 13] }
    struct v4l2_audioout { _rest: [u32; 13] }
    struct v4l2_crop { _rest: [u32; 5] }
    struct v4l2_cropcap { _rest: [u32; 11] }
    struct v4l2_edid { _rest: [u32; 8], edid: *mut u8 }
    struct v4l2_enc_idx { _rest: [u64; 259] }
    struct v4l2_encoder_cmd { _rest: [u32; 10] }
    struct v4l2_exportbuffer { _rest: [u32; 16] }
    struct v4l2_ext_controls { _rest: [u32; 5], controls: *mut v4l2_ext_control }
    struct v4l2_framebuffer { capability: u32, flags: u32, base: *mut c_void, _rest: [u32; 8] }
    struct v4l2_frequency { _rest: [u32; 11] }
    struct v4l2_input { _rest: [u64; 10] }
    struct v4l2_jpegcompression { _rest: [u32; 35] }
    struct v4l2_modulator { _rest: [u32; 17] }
    struct v4l2_output { _rest: [u64; 9] }
    struct v4l2_queryctrl { _rest: [u32; 17] }
    struct v4l2_sliced_vbi_cap { _rest: [u32; 29] }
    struct v4l2_standard { _rest: [u64; 9] }
    struct v4l2_tuner { _rest: [u32; 21] }
}
