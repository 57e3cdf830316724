//! Reads the client's `--xml` output, the only form that tells NULL from text. It is not sound XML, as control
//! characters stand in it unescaped.

use brine_value::{Map, Value};

/// A result. Without rows, it has no columns either.
#[derive(Default)]
pub struct Table {
    pub columns: Vec<String>,
    /// Texts and nulls.
    pub rows: Vec<Vec<Value>>,
}

impl Table {
    pub fn first_column(&self) -> Vec<String> {
        self.rows.iter().filter_map(|row| Some(row.first()?.as_str()?.to_owned())).collect()
    }

    pub fn records(&self) -> Vec<Map> {
        self.typed_records(|_| false)
    }

    /// The client tells no types, so the caller says which columns hold numbers.
    pub fn typed_records(&self, is_number: impl Fn(&str) -> bool) -> Vec<Map> {
        let cell = |(column, value): (&String, &Value)| {
            let text = value.as_str().filter(|_| is_number(column)).unwrap_or_default();
            let number = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Float));
            (column.clone(), number.unwrap_or_else(|_| value.clone()))
        };
        self.rows.iter().map(|row| self.columns.iter().zip(row).map(cell).collect()).collect()
    }
}

/// Only whole tables count. In texts and attributes, `<`, `>` and `"` are always escaped.
pub fn parse(xml: &str) -> Vec<Table> {
    let (mut tables, mut table) = (Vec::new(), Table::default());
    for (tag, text) in xml.split('<').filter_map(|piece| piece.split_once('>')) {
        let field = tag.strip_prefix("field name=\"").and_then(|rest| rest.split_once('"'));
        match (tag, field) {
            ("row", _) => table.rows.push(Vec::new()),
            ("/resultset", _) => tables.push(std::mem::take(&mut table)),
            (_, Some((name, attributes))) => {
                if table.rows.len() == 1 {
                    table.columns.push(unescape(name));
                }
                if let Some(row) = table.rows.last_mut() {
                    row.push((!attributes.contains("xsi:nil")).then(|| unescape(text)).into());
                }
            }
            _ => {}
        }
    }
    tables
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}
