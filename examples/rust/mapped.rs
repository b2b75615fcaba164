//! Read-only memory maps, on 64-bit Unix.

use crate::Result;
use std::{cell::RefCell, fs::File, os::fd::AsRawFd, path::Path};

const PROT_READ: i32 = 1;
const MAP_PRIVATE: i32 = 2;

extern "C" {
    fn mmap(address: *mut u8, length: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    fn munmap(address: *mut u8, length: usize) -> i32;
}

thread_local! {
    static MAPS: RefCell<Vec<(*mut u8, usize)>> = const { RefCell::new(Vec::new()) };
}

/// The map lasts until `unmap_all`.
pub fn map(path: &Path) -> Result<&'static [u8]> {
    let file = File::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let length = usize::try_from(file.metadata()?.len())?;
    if length == 0 {
        return Ok(&[]);
    }
    // SAFETY: the map is checked and never written to.
    unsafe {
        match mmap(std::ptr::null_mut(), length, PROT_READ, MAP_PRIVATE, file.as_raw_fd(), 0) {
            failed if failed as isize == -1 => Err(std::io::Error::last_os_error().into()),
            start => {
                MAPS.with_borrow_mut(|maps| maps.push((start, length)));
                Ok(std::slice::from_raw_parts(start, length))
            }
        }
    }
}

/// # Safety
/// Nothing that `map` has returned may be used afterwards.
pub unsafe fn unmap_all() {
    for (start, length) in MAPS.take() {
        munmap(start, length);
    }
}
