//! Tests the loader and the float decoder against an exported corpus, with no Python.
//!
//!     tensorproof generate corpus DIR
//!     rustc -O --edition 2021 corpus.rs -o corpus && ./corpus DIR

mod floats;
#[allow(dead_code)]
mod json;
#[allow(dead_code)]
mod mapped;
mod safetensors;

use json::Json;
use safetensors::Model;
use std::{collections::BTreeMap, env, fs, path::Path, process::exit};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    env::set_current_dir(env::args().nth(1).ok_or("usage: corpus DIR")?)?;
    let manifest = Json::parse(&fs::read("manifest.json")?)?;
    if manifest.get("schema")?.unsigned()? != 1 {
        return Err("the manifest has another version".into());
    }
    let (mut passed, mut failed) = (0, 0);
    // This loader must load every twin, so no refusal is counted without one.
    for case in manifest.get("cases")?.list()?.iter().chain(manifest.get("twins")?.list()?) {
        for sample in case.get("samples")?.list()? {
            match judge(case, sample) {
                Ok(tried) => passed += tried as u32,
                Err(error) => {
                    failed += 1;
                    println!("FAIL {} {}: {error}", case.get("id")?.text()?, sample.get("label")?.text()?);
                }
            }
        }
    }
    println!("{passed} samples passed, {failed} failed");
    exit((failed > 0 || passed == 0) as i32)
}

/// False if the sample is for something that this example lacks.
fn judge(case: &Json, sample: &Json) -> Result<bool> {
    match case.get("format")?.text()? {
        "safetensors" => judge_load(case, sample).map(|()| true),
        "decode" => judge_decode(sample),
        _ => Ok(false),
    }
}

fn judge_load(case: &Json, sample: &Json) -> Result<()> {
    let path = Path::new(sample.get("path")?.text()?);
    let is_set = case.get("hook")?.text()? == "load_safetensors_dir";
    let loaded = if is_set { safetensors::load_folder(path) } else { safetensors::load_file(path) };
    match (case.get("verdict")?.text()?, loaded) {
        ("accept" | "accept (optional)", Err(error)) => Err(format!("refused: {error}").into()),
        (_, Err(_)) => Ok(()),
        ("reject" | "reject (strict)", Ok(_)) => Err("a broken file was loaded".into()),
        (_, Ok(model)) => {
            let expected = sample.get("expected")?;
            let others = expected.get("alternatives").and_then(Json::list).unwrap_or_default();
            others.iter().fold(compare(expected, &model), |so_far, other| so_far.or(compare(other, &model)))
        }
    }
}

fn compare(expected: &Json, model: &Model) -> Result<()> {
    compare_members(expected, "tensors", &model.tensors, |want, got| {
        let shape = want.get("shape")?.list()?.iter().map(Json::unsigned).collect::<Result<Vec<_>>>()?;
        Ok(want.get("dtype")?.text()? == got.dtype && shape == got.shape && bytes_of(want)? == got.data)
    })?;
    compare_members(expected, "metadata", &model.metadata, |want, got| {
        let Ok(place) = want.get("$text") else { return Ok(want.text()? == got) };
        let (offset, length) = (place.get("offset")?.unsigned()?, place.get("bytes")?.unsigned()?);
        Ok(&bytes_of(place)?[offset as usize..][..length as usize] == got.as_bytes())
    })
}

fn compare_members<T>(
    expected: &Json,
    kind: &str,
    found: &BTreeMap<String, T>,
    is_same: impl Fn(&Json, &T) -> Result<bool>,
) -> Result<()> {
    let wanted = expected.get(kind)?.members()?;
    for (name, want) in wanted {
        if !is_same(want, found.get(name).ok_or(format!("{name:?} is missing"))?)? {
            return Err(format!("{name:?} differs").into());
        }
    }
    if found.len() > wanted.len() && *expected.get(&format!("more_{kind}"))? == Json::Bool(false) {
        return Err(format!("too many names among the {kind}").into());
    }
    Ok(())
}

fn judge_decode(sample: &Json) -> Result<bool> {
    let input = sample.get("input")?;
    let Some(got) = floats::widen(input.get("dtype")?.text()?, &bytes_of(input)?) else { return Ok(false) };
    let (want, got) = (floats_of(&bytes_of(sample.get("values")?)?), floats_of(&got));
    match want.iter().zip(&got).position(|(want, got)| want != got && !(want.is_nan() && got.is_nan())) {
        Some(index) => Err(format!("element {index}: want {}, got {}", want[index], got[index]).into()),
        None if want.len() != got.len() => Err("the length differs".into()),
        None => Ok(true),
    }
}

fn bytes_of(reference: &Json) -> Result<Vec<u8>> {
    Ok(fs::read(reference.get("file")?.text()?)?)
}

fn floats_of(bytes: &[u8]) -> Vec<f32> {
    bytes.chunks_exact(4).map(|it| f32::from_le_bytes([it[0], it[1], it[2], it[3]])).collect()
}
