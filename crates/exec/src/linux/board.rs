//! The memory that a worker shares with one runner, through which it follows and cuts a bundle without a message.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};

use oarsman_model::runner::{BOARD, BOARD_BYTES, SOCKET};
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags};

pub struct Board(NonNull<Cells>);

#[repr(C)]
struct Cells {
    place: AtomicU32,
    stop: AtomicU32,
    request: AtomicU32,
    cutoff: AtomicI64,
}

const _: () = assert!(size_of::<Cells>() == BOARD_BYTES);

// SAFETY: the mapping belongs to no thread, and holds only atomics.
unsafe impl Send for Board {}
// SAFETY: likewise.
unsafe impl Sync for Board {}

impl Board {
    /// Also returns the file that the runner maps.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let file = rustix::fs::memfd_create(c"board", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        rustix::fs::ftruncate(&file, BOARD_BYTES as u64)?;
        // A runner that shrank the file would crash its worker.
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK)?;
        Ok((Self::map(file.as_fd())?, file))
    }

    pub fn map(file: BorrowedFd) -> io::Result<Self> {
        // SAFETY: a new mapping at an address of the kernel's choosing overlaps nothing.
        let start = unsafe {
            rustix::mm::mmap(
                std::ptr::null_mut(),
                BOARD_BYTES,
                ProtFlags::READ | ProtFlags::WRITE,
                MapFlags::SHARED,
                file,
                0,
            )?
        };
        NonNull::new(start.cast()).map(Self).ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    #[inline]
    fn cells(&self) -> &Cells {
        // SAFETY: the mapping is aligned to a page and lives as long as `self`, and any bits are valid numbers.
        unsafe { self.0.as_ref() }
    }

    /// For the runner, before each task. Returns whether it may start it.
    #[inline]
    pub fn enter(&self, place: u32) -> bool {
        self.cells().place.store(place, Ordering::Relaxed);
        // The worker waits between its write and its read, which spares this side a fence.
        std::sync::atomic::compiler_fence(Ordering::SeqCst);
        place < self.cells().stop.load(Ordering::Relaxed)
    }

    pub fn place(&self) -> u32 {
        self.cells().place.load(Ordering::SeqCst)
    }

    pub fn begin(&self, count: u32) {
        self.cells().place.store(0, Ordering::SeqCst);
        self.stop_at(count);
    }

    /// For a search: a serial in the high half, and in the low how many parts are wanted with the next step.
    #[inline]
    pub fn request(&self) -> u32 {
        self.cells().request.load(Ordering::Relaxed)
    }

    pub fn set_request(&self, request: u32) {
        self.cells().request.store(request, Ordering::SeqCst);
    }

    #[inline]
    pub fn cutoff(&self) -> i64 {
        self.cells().cutoff.load(Ordering::Relaxed)
    }

    pub fn set_cutoff(&self, cutoff: i64) {
        self.cells().cutoff.store(cutoff, Ordering::SeqCst);
    }

    pub fn stop_at(&self, place: u32) {
        self.cells().stop.store(place, Ordering::SeqCst);
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), BOARD_BYTES) };
    }
}

/// The socket and the board that a runner inherits, which its own children will not. Only the first call gets them.
pub fn take_runner_descriptors() -> io::Result<[OwnedFd; 2]> {
    let take = |number| {
        // SAFETY: one that is open and not yet closed on exec was inherited, so nothing in this process owns it.
        unsafe {
            let is_inherited = libc::fcntl(number, libc::F_GETFD) == 0
                && libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) == 0;
            is_inherited
                .then(|| OwnedFd::from_raw_fd(number))
                .ok_or_else(|| io::Error::other("only a worker can start a runner"))
        }
    };
    Ok([take(SOCKET)?, take(BOARD)?])
}
