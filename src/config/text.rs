//! Files as text, within stated limits.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// In MiB: a config or a scenario, manifests, and a file that holds one secret.
pub const LARGEST_CONFIG: u64 = 4;
pub const LARGEST_MANIFESTS: u64 = 16;
pub const LARGEST_SECRET: u64 = 1;

/// UTF-8, or UTF-16 with its byte order mark, as editors and spreadsheets save text.
pub fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(source)
}

pub fn read_file(path: &Path, mebibytes: u64) -> Result<String, String> {
    let file = File::open(path).map_err(|error| unreadable(&error))?;
    if file.metadata().is_ok_and(|file| file.len() > mebibytes << 20) {
        return Err(too_large(mebibytes));
    }
    read_text(file, mebibytes)
}

pub fn read_text(source: impl Read, mebibytes: u64) -> Result<String, String> {
    let (mut source, mut text) = (source.take((mebibytes << 20) + 1), String::new());
    decoded(&mut source).read_to_string(&mut text).map_err(|error| unreadable(&error))?;
    text.shrink_to_fit();
    if source.limit() == 0 { Err(too_large(mebibytes)) } else { Ok(text) }
}

fn unreadable(error: &io::Error) -> String {
    format!("cannot read it: {error}")
}

fn too_large(mebibytes: u64) -> String {
    format!("it is over the limit of {mebibytes} MiB: check that it is the right file, or split it")
}
