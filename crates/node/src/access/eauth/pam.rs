//! The eauth `pam`.
//!
//! PAM's modules may crash, hang or change signal handlers, so they run in a child: this same program, under the name
//! [`HELPER`]. Only that child loads libpam.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::ptr::null_mut;

use anyhow::{Context, Result, bail};
use libloading::Library;

pub const HELPER: &str = "brine-pam";

const MAX_SECONDS: u32 = 60;
/// Apart from 1, which any other failure of the program gives.
const EXIT_REFUSED: u8 = 3;

const SUCCESS: c_int = 0;
const BUF_ERR: c_int = 5;
const PROMPT_ECHO_OFF: c_int = 1;
const PROMPT_ECHO_ON: c_int = 2;
const DISALLOW_NULL_AUTHTOK: c_int = 1;

/// Whether the password is right, and the account may be used now. It blocks.
pub fn verify(service: &str, user: &str, password: &str) -> Result<bool> {
    // This path stands for the running program even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(HELPER).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start the process that asks PAM")?;
    let question = format!("{service}\0{user}\0{password}");
    // If it has ended already, its status says why.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(question.as_bytes()));
    let output = child.wait_with_output()?;
    match output.status.code() {
        Some(0) => Ok(true),
        Some(code) if code == i32::from(EXIT_REFUSED) => Ok(false),
        _ => bail!(
            "PAM gave no answer ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        ),
    }
}

/// All that the child does.
pub fn answer() -> Result<ExitCode> {
    nix::unistd::alarm::set(MAX_SECONDS);
    let mut question = Vec::new();
    std::io::stdin().read_to_end(&mut question)?;
    let parts = question.split(|byte| *byte == 0).map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let [service, user, password] = &parts[..] else { bail!("{HELPER} is for the node's own use") };
    Ok(if ask(service, user, password)? { ExitCode::SUCCESS } else { EXIT_REFUSED.into() })
}

#[repr(C)]
struct Message {
    style: c_int,
    text: *const c_char,
}

#[repr(C)]
struct Reply {
    text: *mut c_char,
    code: c_int,
}

#[repr(C)]
struct Conversation<'a> {
    converse: unsafe extern "C" fn(c_int, *const *const Message, *mut *mut Reply, &[&CStr; 2]) -> c_int,
    user_and_password: &'a [&'a CStr; 2],
}

type Start = unsafe extern "C" fn(*const c_char, *const c_char, &Conversation, &mut *mut c_void) -> c_int;
type Step = unsafe extern "C" fn(*mut c_void, c_int) -> c_int;

fn ask(service: &CStr, user: &CStr, password: &CStr) -> Result<bool> {
    let conversation = Conversation { converse, user_and_password: &[user, password] };
    // SAFETY: the types are those of <security/pam_appl.h>. The handle is used only between a `pam_start` that has
    // succeeded and `pam_end`, and the conversation and the library outlive it.
    unsafe {
        let library = Library::new("libpam.so.0").context("cannot load libpam; install it")?;
        let step = |name: &str| library.get::<Step>(name);
        let (authenticate, account, end) =
            (step("pam_authenticate")?, step("pam_acct_mgmt")?, step("pam_end")?);
        let (start, mut handle) = (library.get::<Start>("pam_start")?, null_mut());
        let mut status = start(service.as_ptr(), user.as_ptr(), &conversation, &mut handle);
        if status != SUCCESS {
            bail!("PAM cannot start the service {service:?} (error {status}); see `auth.pam.service`");
        }
        status = authenticate(handle, DISALLOW_NULL_AUTHTOK);
        if status == SUCCESS {
            status = account(handle, DISALLOW_NULL_AUTHTOK);
        }
        end(handle, status);
        Ok(status == SUCCESS)
    }
}

/// Answers a hidden prompt with the password, and an echoed one with the name.
unsafe extern "C" fn converse(
    count: c_int,
    messages: *const *const Message,
    answer: *mut *mut Reply,
    [user, password]: &[&CStr; 2],
) -> c_int {
    let count = usize::try_from(count).unwrap_or(0);
    // SAFETY: PAM passes `count` messages, and frees the replies and their texts with `free`.
    unsafe {
        let replies = libc::calloc(count, size_of::<Reply>()).cast::<Reply>();
        if replies.is_null() {
            return BUF_ERR;
        }
        for index in 0..count {
            (*replies.add(index)).text = match (**messages.add(index)).style {
                PROMPT_ECHO_OFF => libc::strdup(password.as_ptr()),
                PROMPT_ECHO_ON => libc::strdup(user.as_ptr()),
                _ => null_mut(),
            };
        }
        *answer = replies;
    }
    SUCCESS
}
