//! Has glibc's allocator give memory back.
//!
//! Left alone it keeps a heap for each thread, and after one large buffer it keeps all buffers of that size too. A daemon
//! then grows in steps, with each program that it unpacks and each burst of work.

use std::{env, os::unix::process::CommandExt, process::Command};

const VARIABLE: &str = "GLIBC_TUNABLES";
/// glibc drops the other variable for a program with file capabilities, which would then start for ever.
const TRIED: &str = "_MOORAGE_TUNED";
const TUNABLES: &str = "glibc.malloc.arena_max=1:glibc.malloc.mmap_threshold=65536";

/// glibc reads its settings only as a program starts, so this starts the program again, in the same process.
/// It returns if that is done already, or cannot be. Whoever sets the variable keeps their own settings.
pub fn tune() {
    if cfg!(target_env = "gnu")
        && [VARIABLE, TRIED].iter().all(|name| env::var_os(name).is_none())
        && let Ok(program) = env::current_exe()
    {
        let mut arguments = env::args_os();
        let name = arguments.next().unwrap_or_default();
        let _ = Command::new(program)
            .arg0(name)
            .args(arguments)
            .envs([(VARIABLE, TUNABLES), (TRIED, "1")])
            .exec();
    }
}
