//! Giving back memory that only start-up or a finished job needed.

/// Returns free heap to the kernel, and unmaps the binary's code and constants. The kernel maps a file in
/// large runs, so a minion would otherwise keep most of the binary, the relay and command line included,
/// mapped for ever. The pages stay in the page cache until they are needed elsewhere, and those still in use
/// are mapped again at once.
pub fn shed() {
    // SAFETY: it only releases memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
    // SAFETY: the callback has the signature that is asked for, and needs no data.
    unsafe { libc::dl_iterate_phdr(Some(unmap_read_only_segments), std::ptr::null_mut()) };
}

/// The first object is the binary itself, so this stops the iteration.
unsafe extern "C" fn unmap_read_only_segments(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader passes a valid description, whose header table has that length.
    let (base, headers) = unsafe {
        ((*object).dlpi_addr, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()))
    };
    let Ok(Some(page @ 1..)) = nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE) else { return 1 };
    for segment in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
        let start = (base + segment.p_vaddr) as usize;
        let first_page = start.next_multiple_of(page as usize);
        let length =
            (start + segment.p_filesz as usize).saturating_sub(first_page) / page as usize * page as usize;
        // SAFETY: these pages lie wholly in a segment that is never written, so the file has the same bytes.
        unsafe { libc::madvise(first_page as *mut libc::c_void, length, libc::MADV_DONTNEED) };
    }
    1
}
