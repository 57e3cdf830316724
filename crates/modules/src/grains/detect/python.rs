//! `pythonversion`, by which formulas choose between packages such as `python-pip` and `python3-pip`.

use brine_value::{Map, Value};

use super::Root;

/// The minor version of the Python 3 in Salt 3008's own packages.
const BUNDLED_MINOR: u32 = 14;

/// The name of the file behind the link tells no patch level, so that is 0.
pub fn detect(root: &Root, grains: &mut Map) {
    let minor = || {
        let program = root.path("usr/bin/python3").canonicalize().ok()?;
        let (_, version) = program.file_name()?.to_str()?.rsplit_once("python3.")?;
        version.trim_end_matches(char::is_alphabetic).parse().ok()
    };
    let version: [Value; 5] =
        [3.into(), minor().unwrap_or(BUNDLED_MINOR).into(), 0.into(), "final".into(), 0.into()];
    grains.set("pythonversion", Vec::from(version));
}
