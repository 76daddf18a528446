//! The limit that commands are measured against: `spawn_loop COUNT THREADS PROGRAM` does nothing but `posix_spawn`
//! and `waitpid`, giving the program each number as its argument.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::sync::atomic::{AtomicU64, Ordering};

unsafe extern "C" {
    static environ: *const *mut libc::c_char;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [count, threads, program] = <[String; 3]>::try_from(std::env::args().skip(1).collect::<Vec<_>>())
        .map_err(|_| "usage: spawn_loop COUNT THREADS PROGRAM")?;
    let (count, threads, program): (u64, u32, _) = (count.parse()?, threads.parse()?, CString::new(program)?);
    let next = AtomicU64::new(1);
    let spawn_all = || {
        while let Some(number) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&number| number <= count)
        {
            let argument = format!("{number}\0");
            let arguments =
                [program.as_ptr().cast_mut(), argument.as_ptr().cast_mut().cast(), std::ptr::null_mut()];
            let (mut pid, mut status) = (0, 0);
            // SAFETY: the strings and both arrays are terminated and outlive the calls, and nothing changes the environment.
            let error = unsafe {
                let error = libc::posix_spawn(
                    &mut pid,
                    program.as_ptr(),
                    std::ptr::null(),
                    std::ptr::null(),
                    arguments.as_ptr(),
                    environ,
                );
                libc::waitpid(pid, &mut status, 0);
                error
            };
            assert_eq!((error, status), (0, 0));
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(spawn_all))));
    Ok(())
}
