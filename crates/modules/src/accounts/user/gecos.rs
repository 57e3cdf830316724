//! The comment field of a user, which commas divide into five parts.

use crate::accounts::arguments::{Field, Name};
use crate::accounts::attempt::Attempt;
use crate::accounts::database::{Database, GECOS_FIELDS};
use crate::error::{Error, Result};
use crate::function::{Context, argument_group};

argument_group!(
    /// A part that is `None` is left as it is.
    pub struct Gecos {
        pub fullname: Option<Field>,
        pub roomnumber: Option<Field>,
        pub workphone: Option<Field>,
        pub homephone: Option<Field>,
        pub other: Option<Field>,
    }
);

impl Gecos {
    pub const NONE: Self =
        Self { fullname: None, roomnumber: None, workphone: None, homephone: None, other: None };

    /// In the order of [`GECOS_FIELDS`].
    pub fn parts(&self) -> [Option<&str>; GECOS_FIELDS.len()] {
        [&self.fullname, &self.roomnumber, &self.workphone, &self.homephone, &self.other]
            .map(|part| part.as_ref().map(|field| field.0.as_str()))
    }

    pub fn validate(&self) -> Result<()> {
        let [separated @ .., _] = self.parts();
        let invalid = separated.into_iter().flatten().find(|part| part.contains(','));
        invalid.map_or(Ok(()), |part| Err(Error::Execution(format!("Unsupported char ',' in {part}"))))
    }

    pub fn over(&self, old: &[String; GECOS_FIELDS.len()]) -> String {
        let parts: Vec<_> = self.parts().into_iter().zip(old).map(|(new, old)| new.unwrap_or(old)).collect();
        parts.join(",").trim_end_matches(',').to_owned()
    }

    pub fn set(&self, cx: &Context, root: &Database, name: &Name) -> Result<Attempt> {
        self.validate()?;
        let old = root.existing_user(name)?.gecos;
        let new = self.over(&old);
        super::modify_unless(new == Self::NONE.over(&old), cx, root, name, &[format!("--comment={new}")])
    }
}
