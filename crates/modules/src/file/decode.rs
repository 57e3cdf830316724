//! `file.decode`.

use base64::Engine;
use brine_value::map;

use super::access::Access;
use super::digest::hash;
use super::outcome::{change, refuse};
use super::path::{Name, resolve};
use super::source;
use super::write::{self, Content};
use crate::error::Result;
use crate::function::{Context, Plan, Report, states};

states!(
    /// Writes a file from Base64, given in the state or the pillar.
    #[state("file.decode")]
    fn decode(
        cx: &mut Context,
        name: Name,
        encoded_data: Option<String>,
        contents_pillar: Option<String>,
        #[default_to("base64")] encoding_type: String,
        #[default_to("md5")] checksum: String,
    ) -> Result<Plan> {
        let encoded = match (encoded_data, contents_pillar) {
            _ if encoding_type != "base64" => refuse!("encoding_type must be base64"),
            (None, None) => refuse!("Specify either the 'encoded_data' or 'contents_pillar' argument."),
            (Some(_), Some(_)) => refuse!("Specify only one 'encoded_data' or 'contents_pillar' argument."),
            (Some(text), None) => text,
            (None, Some(path)) => match source::pillar_value(cx, &path, ":")? {
                Some(value) => value.to_string(),
                None => refuse!("Pillar data not found."),
            },
        };
        let Ok(bytes) =
            base64::engine::general_purpose::STANDARD.decode(encoded.split_whitespace().collect::<String>())
        else {
            refuse!("The data for {name} is not valid Base64")
        };
        let content = Content::Bytes(bytes);
        let new = hash(&content, &checksum)?;
        let old = name.is_file().then(|| hash(&Content::File(name.to_path_buf()), &checksum)).transpose()?;
        if old.as_ref() == Some(&new) {
            return Ok(Plan::unchanged("File is in the correct state."));
        }
        let predicted = old.as_ref().map(|old| map! { "old" => old.as_str(), "new" => new.as_str() });
        Ok(change(
            Report::pending("File is set to be updated.", predicted.unwrap_or_default()),
            move |_, changes| {
                write::replace(&resolve(&name)?, &content, &Access::default())?;
                *changes = map! { "old" => old, "new" => new };
                Ok("File was updated.".into())
            },
        ))
    }
);
