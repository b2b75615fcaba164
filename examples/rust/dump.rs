//! A safetensors loader, as a program that tensorproof can judge. Exit 0 accepts, 1 refuses, 3 is unsupported.
//!
//!     dump load FILE_OR_FOLDER OUT_FOLDER
//!     dump decode DTYPE FILE OUT_FILE

mod floats;
mod json;
mod mapped;
mod safetensors;

use json::quote;
use std::{fs, os::unix::fs::FileExt, path::Path, process::exit};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

static ZEROS: [u8; 1 << 16] = [0; 1 << 16];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["load", path, out] => load(Path::new(path), Path::new(out)),
        ["decode", dtype, path, out] => decode(dtype, path, out),
        _ => exit(2),
    };
    if let Err(error) = result {
        eprintln!("{error}");
        exit(1);
    }
}

fn decode(dtype: &str, path: &str, out: &str) -> Result<()> {
    let Some(values) = floats::widen(dtype, &fs::read(path)?) else { exit(3) };
    Ok(fs::write(out, values)?)
}

fn load(path: &Path, out: &Path) -> Result<()> {
    let model = if path.is_dir() { safetensors::load_folder(path)? } else { safetensors::load_file(path)? };
    let mut entries = Vec::new();
    for (number, (name, tensor)) in model.tensors.iter().enumerate() {
        let widened = floats::widen(&tensor.dtype, tensor.data);
        let dtype = if widened.is_some() { "F32" } else { &tensor.dtype };
        write_with_holes(&out.join(number.to_string()), widened.as_deref().unwrap_or(tensor.data))?;
        entries.push(format!(
            r#"{}:{{"dtype":"{dtype}","shape":{:?},"file":"{number}"}}"#,
            quote(name),
            tensor.shape
        ));
    }
    let metadata: Vec<_> =
        model.metadata.iter().map(|(key, it)| format!("{}:{}", quote(key), quote(it))).collect();
    let index = format!(r#"{{"tensors":{{{}}},"metadata":{{{}}}}}"#, entries.join(","), metadata.join(","));
    Ok(fs::write(out.join("index.json"), index)?)
}

/// The tensors of `-m large` are gigabytes of zeros, which need no disk.
fn write_with_holes(path: &Path, data: &[u8]) -> Result<()> {
    let file = fs::File::create(path)?;
    file.set_len(data.len() as u64)?;
    for (number, chunk) in data.chunks(ZEROS.len()).enumerate() {
        if chunk != &ZEROS[..chunk.len()] {
            file.write_all_at(chunk, (number * ZEROS.len()) as u64)?;
        }
    }
    Ok(())
}
