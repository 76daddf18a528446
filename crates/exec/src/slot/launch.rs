//! Starts an attempt's first process, waiting out shortages of the machine's.

use std::ffi::{CStr, CString};
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use oarsman_model::{Amount, Outcome, task_number};
use rustix::pipe::{PipeFlags, pipe_with};

use super::redirection::Redirections;
use super::{Assignment, Slot};
use crate::capture::Captures;
use crate::files::{about, as_path};
use crate::linux::{MARK_VARIABLE, Program, SpawnError, host_name};

/// Descriptors, processes and memory come free as other tasks end, and a program stays busy only while it is written.
const PASSING_ERRORS: [i32; 5] = [libc::EMFILE, libc::ENFILE, libc::EAGAIN, libc::ENOMEM, libc::ETXTBSY];
const LONGEST_SHORTAGE: Duration = Duration::from_secs(60);

impl Slot {
    /// Gives the process id, or the outcome of an attempt that ended without one.
    pub(crate) fn launch(
        &mut self,
        work: &Assignment,
        mut arguments: Vec<Vec<u8>>,
        redirections: &Redirections,
        inherited: &[BorrowedFd],
        captures: &mut Captures,
    ) -> io::Result<Result<i32, Outcome>> {
        let mut variables = attempt_variables(work);
        if work.site.spec.scheduling.nodes > 0 && work.values.is_some() {
            let hosts = [&[host_name()], work.hosts].concat();
            let mut file = tempfile::Builder::new().prefix("oarsman-hosts-").tempfile()?;
            writeln!(file, "{}", hosts.join("\n"))?;
            let path = [b"OARSMAN_HOSTFILE=", file.path().as_os_str().as_bytes()].concat();
            let texts = [
                path,
                format!("OARSMAN_HOSTS={}", hosts.join(",")).into(),
                format!("OARSMAN_NODES={}", hosts.len()).into(),
            ];
            variables.extend(texts.into_iter().filter_map(|text| CString::new(text).ok()));
            self.host_file = Some(file.into_temp_path());
        }
        let (first_try, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let name = arguments.first().cloned().unwrap_or_default();
            let Some(path) = work.site.program(&name) else {
                captures.remark(&format!("{}: command not found", as_path(&name).display()));
                return Ok(Err(Outcome::Exited(127)));
            };
            let strings = arguments
                .iter()
                .map(|argument| CString::new(argument.as_slice()))
                .collect::<Result<Vec<_>, _>>();
            let strings = strings.map_err(|_| io::Error::other("an argument holds a NUL byte"))?;
            let Some(mut state) = work.control.leave_to_start() else { return Ok(Err(Outcome::Interrupted)) };
            let error =
                match self.spawn(work, &path, &strings, &variables, (redirections, inherited), captures) {
                    Ok(leader) => {
                        state.leader = Some((leader, Instant::now()));
                        return Ok(Ok(leader));
                    }
                    Err(SpawnError::Folder(error)) => {
                        return Err(io::Error::other(format!(
                            "cannot enter {}",
                            about(&work.site.folder)(error)
                        )));
                    }
                    Err(SpawnError::Program(error)) => error,
                };
            drop(state);
            match error.raw_os_error().unwrap_or_default() {
                libc::ENOENT if work.site.forget_program(&name) => {}
                // A script without `#!`, which a shell would run itself.
                libc::ENOEXEC if name != b"/bin/sh" => {
                    drop(arguments.splice(..1, [b"/bin/sh".into(), path.into_bytes()]))
                }
                code if PASSING_ERRORS.contains(&code) && first_try.elapsed() < LONGEST_SHORTAGE => {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(200));
                }
                code => {
                    captures.remark(&format!("cannot run {}", about(as_path(&name))(error)));
                    return Ok(Err(Outcome::Exited(if code == libc::ENOENT { 127 } else { 126 })));
                }
            }
        }
    }

    fn spawn(
        &mut self,
        work: &Assignment,
        path: &CStr,
        arguments: &[CString],
        variables: &[CString],
        (redirections, inherited): (&Redirections, &[BorrowedFd]),
        captures: &mut Captures,
    ) -> Result<i32, SpawnError> {
        let open = |stream: usize| -> Result<(Option<OwnedFd>, OwnedFd), SpawnError> {
            match redirections.file(stream) {
                Some(file) => file.try_clone().map(|file| (None, file.into())),
                None => {
                    pipe_with(PipeFlags::CLOEXEC).map(|(read, write)| (Some(read), write)).map_err(Into::into)
                }
            }
            .map_err(SpawnError::Program)
        };
        let ((read_stdout, stdout), (read_stderr, stderr)) = (open(0)?, open(1)?);
        let leader = self.spawner.spawn(&Program {
            path,
            arguments: arguments.iter().map(CString::as_c_str).collect(),
            environment: work.site.environment.iter().chain(variables).map(CString::as_c_str).collect(),
            folder: &work.site.folder_text,
            streams: [&[work.host.null.as_fd(), stdout.as_fd(), stderr.as_fd()], inherited].concat(),
        })?;
        captures.add_pipes([read_stdout, read_stderr]);
        Ok(leader)
    }
}

fn attempt_variables(work: &Assignment) -> Vec<CString> {
    let mut variables = vec![format!("{MARK_VARIABLE}={}", work.control.mark)];
    if work.values.is_some() {
        variables.push(format!("OARSMAN_TASK={}", task_number(work.attempt.task)));
        variables.push(format!("OARSMAN_ATTEMPT={}", work.attempt.number));
        variables.push(format!("OARSMAN_SLOT={}", work.slot));
    }
    if work.memory > 0 {
        variables.push(format!("OARSMAN_MEM={}", work.memory));
    }
    if work.site.spec.request.gpus > Amount::ZERO {
        let host = work.host;
        let devices: Vec<&str> =
            work.gpus.iter().filter_map(|&gpu| Some(host.gpus.get(gpu)?.as_str())).collect();
        variables.push(format!("{}={}", host.gpu_variable, devices.join(",")));
    }
    variables.into_iter().filter_map(|variable| CString::new(variable).ok()).collect()
}
