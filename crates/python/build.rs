//! Joins the Python sources into one text: each file's path and content, with a NUL after each.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut bundle = String::new();
    for (root, package) in [("../../python", "brine"), (".", "brine_host")] {
        println!("cargo::rerun-if-changed={root}/{package}");
        add(&mut bundle, Path::new(root), Path::new(package))?;
    }
    fs::write(PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("sources"), bundle)
}

fn add(bundle: &mut String, root: &Path, folder: &Path) -> io::Result<()> {
    let entries = fs::read_dir(root.join(folder))?.map(|entry| Ok(folder.join(entry?.file_name())));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if root.join(&path).is_dir() {
            add(bundle, root, &path)?;
        } else if path.extension().is_some_and(|ending| ending == "py") {
            *bundle += &format!("{}\0{}\0", path.display(), fs::read_to_string(root.join(&path))?);
        }
    }
    Ok(())
}
