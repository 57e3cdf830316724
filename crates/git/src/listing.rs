//! What one commit holds. Links are followed in the list of its names, so none can lead to a file of this host.

use std::collections::{BTreeMap, HashMap};

use brine_files::is_relative_path;
use brine_proto::files::{Catalogue, FileInfo};

use crate::{Repository, Result, text};

const MAX_NAMES: usize = 1_000_000;
const MAX_FOLDER_DEPTH: usize = 128;
const MAX_BYTES: u64 = 10 << 30;
const MAX_LINK_BYTES: u64 = 4096;
const MAX_LINKS_IN_A_ROW: usize = 40;

/// Which part of a commit is served, and where.
#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Cut {
    pub commit: String,
    pub root: String,
    pub mountpoint: String,
    /// Whether a link to a folder counts as that folder.
    pub enters_links: bool,
}

enum Node<'a> {
    Folder,
    File { blob: &'a str, size: u64, mode: u32 },
    Link(String),
}

/// By folder and name. The top folder is the empty text.
#[derive(Default)]
struct Listing<'a>(HashMap<&'a str, BTreeMap<&'a str, Node<'a>>>);

struct Walk<'a> {
    listing: &'a Listing<'a>,
    enters_links: bool,
    /// The folders that led here, so that a loop of links ends.
    open: Vec<String>,
    catalogue: Catalogue,
    /// Each file's path, blob, size and mode.
    files: Vec<(String, &'a str, u64, u32)>,
}

/// Stores the contents too. It is empty if the commit has no such root.
pub fn catalogue(repository: &Repository, cut: &Cut) -> Result<Catalogue> {
    let printed =
        repository.git().args(["ls-tree", "-r", "-t", "-l", "-z", "--full-tree", &cut.commit]).output()?;
    let listing = Listing::read(repository, &printed)?;
    let (open, catalogue, files) = Default::default();
    let mut walk = Walk { listing: &listing, enters_links: cut.enters_links, open, catalogue, files };
    if let Some((root, Node::Folder)) = listing.resolve("", &cut.root) {
        let above = cut.mountpoint.match_indices('/').map(|(end, _)| &cut.mountpoint[..end]);
        let folders = above.chain([cut.mountpoint.as_str()]).filter(|it| !it.is_empty());
        walk.catalogue.names.folders.extend(folders.map(str::to_owned));
        walk.enter(root, &cut.mountpoint)?;
    }
    let Walk { mut catalogue, files, .. } = walk;
    let blobs: HashMap<_, _> = files.iter().map(|(_, blob, size, _)| (*blob, *size)).collect();
    if blobs.values().fold(0, |sum: u64, size| sum.saturating_add(*size)) > MAX_BYTES {
        return Err(format!("its files have over {MAX_BYTES} bytes"));
    }
    let contents = repository.store.extract(repository, &blobs)?;
    for (path, blob, size, mode) in files {
        catalogue.infos.insert(path, FileInfo { content: contents[blob], size, mode });
    }
    Ok(catalogue)
}

impl<'a> Listing<'a> {
    /// Leaves out submodules, and names that no path could have.
    fn read(repository: &Repository, printed: &'a [u8]) -> Result<Self> {
        let (mut listing, mut links) = (Self::default(), Vec::new());
        for line in printed.split(|byte| *byte == 0).filter_map(|line| str::from_utf8(line).ok()) {
            let Some((head, path)) = line.split_once('\t').filter(|(_, path)| is_relative_path(path)) else {
                continue;
            };
            let [mode, kind, blob, size] = head.split_whitespace().collect::<Vec<_>>()[..] else { continue };
            match (kind, mode, size.parse()) {
                ("tree", ..) => listing.add(path, Node::Folder),
                ("blob", _, Err(_)) => return Err(format!("git cannot read the object {blob}")),
                ("blob", "120000", Ok(size)) => {
                    links.extend((size <= MAX_LINK_BYTES).then_some((path, blob, size)))
                }
                ("blob", "100755", Ok(size)) => listing.add(path, Node::File { blob, size, mode: 0o755 }),
                ("blob", _, Ok(size)) => listing.add(path, Node::File { blob, size, mode: 0o644 }),
                _ => {}
            }
        }
        let store = &repository.store;
        let contents =
            store.extract(repository, &links.iter().map(|(_, blob, size)| (*blob, *size)).collect())?;
        for (path, blob, _) in links {
            let target = fs_err::read(store.place(contents[blob])).map_err(text)?;
            listing.add(path, Node::Link(String::from_utf8_lossy(&target).into_owned()));
        }
        Ok(listing)
    }

    fn add(&mut self, path: &'a str, node: Node<'a>) {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        self.0.entry(folder).or_default().insert(name, node);
    }

    /// The file or folder that a path leads to from `folder`, with its own path. `None` if that is outside.
    fn resolve(&self, folder: &str, path: &str) -> Option<(String, &Node<'a>)> {
        let (mut at, mut node, mut links) = (folder.to_owned(), &Node::Folder, 0);
        let mut ahead: Vec<_> = path.rsplit('/').collect();
        if path.starts_with('/') {
            return None;
        }
        while let Some(part) = ahead.pop() {
            match part {
                _ if !matches!(node, Node::Folder) => return None,
                "" | "." => {}
                ".." if at.is_empty() => return None,
                ".." => at.truncate(at.rfind('/').unwrap_or(0)),
                name => match self.0.get(at.as_str())?.get(name)? {
                    Node::Link(target) if target.starts_with('/') || links == MAX_LINKS_IN_A_ROW => {
                        return None;
                    }
                    Node::Link(target) => {
                        links += 1;
                        ahead.extend(target.rsplit('/'));
                    }
                    found => (at, node) = (joined(&at, name), found),
                },
            }
        }
        Some((at, node))
    }
}

impl Walk<'_> {
    /// Lists `folder` of the commit under the path `shown`.
    fn enter(&mut self, folder: String, shown: &str) -> Result<()> {
        let listing = self.listing;
        self.open.push(folder.clone());
        for (name, node) in listing.0.get(folder.as_str()).into_iter().flatten() {
            let (path, names) = (joined(shown, name), &mut self.catalogue.names);
            if names.files.len() + names.folders.len() + names.links.len() >= MAX_NAMES
                || self.open.len() > MAX_FOLDER_DEPTH
            {
                return Err(format!("it has over {MAX_NAMES} files, or {MAX_FOLDER_DEPTH} levels"));
            }
            let mut may_enter = true;
            if let Node::Link(target) = node {
                names.links.insert(path.clone(), target.clone());
                may_enter = self.enters_links;
            }
            match listing.resolve(&folder, name) {
                Some((_, &Node::File { blob, size, mode })) => {
                    names.files.insert(path.clone());
                    self.files.push((path, blob, size, mode));
                }
                Some((real, Node::Folder)) if may_enter && !self.open.contains(&real) => {
                    names.folders.insert(path.clone());
                    self.enter(real, &path)?;
                }
                _ => {}
            }
        }
        self.open.pop();
        Ok(())
    }
}

fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}
