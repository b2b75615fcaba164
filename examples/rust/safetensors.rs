//! Safetensors files and folders of shards.

use crate::{json::Json, mapped::map, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path};

const MAX_HEADER_BYTES: u64 = 100_000_000;

pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<u64>,
    pub data: &'static [u8],
}

#[derive(Default)]
pub struct Model {
    pub tensors: BTreeMap<String, Tensor>,
    pub metadata: BTreeMap<String, String>,
}

pub fn load_file(path: &Path) -> Result<Model> {
    let (prefix, rest) = map(path)?.split_first_chunk().ok_or("the file is too short")?;
    let length = u64::from_le_bytes(*prefix);
    if length > MAX_HEADER_BYTES {
        return Err("the header is too long".into());
    }
    let (header, data) = rest.split_at_checked(length as usize).ok_or("the header is cut short")?;
    let (mut model, mut ranges) = (Model::default(), Vec::new());
    for (name, entry) in Json::parse(header)?.members()? {
        if name != "__metadata__" {
            let (tensor, range) = read_entry(entry, data).map_err(|error| format!("{name:?}: {error}"))?;
            model.tensors.insert(name.clone(), tensor);
            ranges.push(range);
        } else if *entry != Json::Null {
            for (key, value) in entry.members()? {
                model.metadata.insert(key.clone(), value.text()?.into());
            }
        }
    }
    ranges.sort();
    let covered = ranges.iter().try_fold(0, |covered, &(begin, end)| (begin == covered).then_some(end));
    if covered == Some(data.len()) {
        Ok(model)
    } else {
        Err("the tensors do not tile the data".into())
    }
}

fn read_entry(entry: &Json, data: &'static [u8]) -> Result<(Tensor, (usize, usize))> {
    let dtype = entry.get("dtype")?.text()?;
    let shape = entry.get("shape")?.list()?.iter().map(|it| it.unsigned()).collect::<Result<Vec<_>>>()?;
    let [begin, end] = entry.get("data_offsets")?.list()? else { return Err("expected two offsets".into()) };
    let (begin, end) = (begin.unsigned()? as usize, end.unsigned()? as usize);
    let bits = shape.iter().try_fold(bits_of(dtype)?, |bits, &extent| bits.checked_mul(extent));
    let data = data.get(begin..end).ok_or("its range is outside the data")?;
    if bits != Some(8 * data.len() as u64) {
        return Err("its shape does not fit its range".into());
    }
    Ok((Tensor { dtype: dtype.into(), shape, data }, (begin, end)))
}

fn bits_of(dtype: &str) -> Result<u64> {
    Ok(match dtype {
        "F4" => 4,
        "F6_E2M3" | "F6_E3M2" => 6,
        "BOOL" | "U8" | "I8" | "F8_E5M2" | "F8_E4M3" | "F8_E8M0" | "F8_E5M2FNUZ" | "F8_E4M3FNUZ" => 8,
        "U16" | "I16" | "F16" | "BF16" => 16,
        "U32" | "I32" | "F32" => 32,
        "U64" | "I64" | "F64" | "C64" => 64,
        _ => return Err(format!("unknown dtype {dtype:?}").into()),
    })
}

/// The index, and not the folder's listing, says which files are the model.
pub fn load_folder(folder: &Path) -> Result<Model> {
    let index = folder.join("model.safetensors.index.json");
    if !index.exists() {
        return load_file(&folder.join("model.safetensors"));
    }
    let index = Json::parse(map(&index)?)?;
    let homes = index.get("weight_map")?.members()?;
    let mut model = Model::default();
    for home in homes.iter().map(|(_, home)| home.text()).collect::<Result<BTreeSet<_>>>()? {
        if !Path::new(home).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(format!("the shard {home:?} is outside the folder").into());
        }
        let mut shard = load_file(&folder.join(home))?;
        for (name, _) in homes.iter().filter(|(_, it)| it.text().ok() == Some(home)) {
            let tensor = shard.tensors.remove(name).ok_or(format!("{home:?} lacks {name:?}"))?;
            model.tensors.insert(name.clone(), tensor);
        }
    }
    Ok(model)
}
