//! A safetensors loader, as a program that tensorproof can judge. Code 0 accepts, 1 refuses, 3 is unsupported.
//!
//!     dump load FILE_OR_FOLDER OUT_FOLDER
//!     dump decode DTYPE FILE OUT_FILE
//!
//! Without the words in capitals it is a server, and reads them from a line of JSON for each call.

mod floats;
mod json;
mod mapped;
mod safetensors;

use json::{quote, Json};
use std::{fs, os::unix::fs::FileExt, path::Path, process::exit};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ACCEPTED: i32 = 0;
const REFUSED: i32 = 1;
const UNSUPPORTED: i32 = 3;
static ZEROS: [u8; 1 << 16] = [0; 1 << 16];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    exit(match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] | ["load" | "decode"] => return serve(),
        ["load", path, out] => code_of(load(Path::new(path), Path::new(out))),
        ["decode", dtype, path, out] => code_of(decode(dtype, path, out)),
        _ => 2,
    })
}

fn serve() -> Result<()> {
    for line in std::io::stdin().lines() {
        let call = Json::parse(line?.as_bytes())?;
        let (path, out) = (call.get("file")?.text()?, call.get("out")?.text()?);
        let code = code_of(match call.get("hook")?.text()? {
            "dequantize" => decode(call.get("dtype")?.text()?, path, out),
            _ => load(Path::new(path), Path::new(out)),
        });
        // SAFETY: the call has dropped its model.
        unsafe { mapped::unmap_all() };
        // Rust flushes standard output at each newline.
        println!("tensorproof {code}");
    }
    Ok(())
}

fn code_of(result: Result<i32>) -> i32 {
    result.unwrap_or_else(|error| {
        eprintln!("{error}");
        REFUSED
    })
}

fn decode(dtype: &str, path: &str, out: &str) -> Result<i32> {
    let Some(values) = floats::widen(dtype, &fs::read(path)?) else { return Ok(UNSUPPORTED) };
    fs::write(out, values)?;
    Ok(ACCEPTED)
}

fn load(path: &Path, out: &Path) -> Result<i32> {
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
    fs::write(out.join("index.json"), index)?;
    Ok(ACCEPTED)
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
