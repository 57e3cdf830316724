use std::collections::HashMap;
use std::sync::Arc;

/// Where the keys of a document stand.
#[derive(Clone, Debug, Default)]
pub struct Lines(Option<Arc<Children>>);

/// The line of each key or item, and the lines within its value, which aliases share.
pub(super) type Children = HashMap<String, (usize, Lines)>;

impl Lines {
    /// The line, counted from 1, of the last key in `path`.
    ///
    /// A key is named by its `str()`, and a list's item by its index. A key that an alias or a merge brought
    /// in has the line where it is written.
    pub fn of(&self, path: &[&str]) -> Option<usize> {
        let (key, rest) = path.split_first()?;
        let (line, inner) = self.0.as_ref()?.get(*key)?;
        if rest.is_empty() { Some(*line) } else { inner.of(rest) }
    }

    pub(super) fn new(children: Children) -> Self {
        Self((!children.is_empty()).then(|| Arc::new(children)))
    }

    pub(super) fn within(&self, key: &str) -> Self {
        self.0
            .as_ref()
            .and_then(|children| children.get(key))
            .map(|(_, inner)| inner.clone())
            .unwrap_or_default()
    }

    pub(super) fn children(&self) -> Children {
        self.0.as_deref().cloned().unwrap_or_default()
    }
}
