//! The grains of a fleet, or its pillar, by column.
//!
//! Minions that have the same names in the same order share a table, and a fleet has only a few. Most values
//! are equal across hosts, so each distinct one is kept once, and tested once per selection.

use std::collections::HashMap;
use std::ops::Range;

use brine_value::{Value, msgpack};

use crate::Error;
use crate::fact::Fact;
use crate::grain::any;
use crate::inventory::Row;
use crate::packed::Entry;
use crate::pool::{Handle, Keyed, Pool};

#[derive(Debug, Default)]
pub(crate) struct Facts {
    /// By row. It ends at the last that has had any, since a fleet has no pillar until a target asks about it.
    places: Vec<Option<Place>>,
    tables: Pool<Table>,
    values: Pool<Fact>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    table: Handle,
    line: u32,
}

#[derive(Debug)]
struct Table {
    /// Packed, one after the other.
    names: Box<[u8]>,
    columns: Box<[Column]>,
    lines: u32,
    vacant: Vec<u32>,
}

#[derive(Debug)]
struct Column {
    packed_name: Range<usize>,
    /// `None` if a later column has the same name, and so hides this one.
    name: Option<Value>,
    /// By line, or just one while all lines agree.
    cells: Vec<Handle>,
}

/// A question about one named value. A minion passes if any of its values does.
pub(crate) trait Test {
    /// Whether the value of this name can have a say.
    fn concerns(&self, name: &Value) -> bool;

    /// A first look, which may only be wrong in saying yes.
    fn may_pass(&self, _: &Fact) -> bool {
        true
    }

    fn passes(&self, name: &Value, fact: &Fact) -> Result<bool, Error>;
}

impl Facts {
    /// Returns whether that changed anything.
    pub fn set(&mut self, row: Row, entries: &[Entry]) -> bool {
        if self.entries(row).is_some_and(|known| known.eq(entries.iter().copied())) {
            return false;
        }
        let names = entries.iter().map(|(name, _)| *name).collect::<Vec<_>>().concat();
        let table = self.tables.intern(&names, || Table::new(&names, entries));
        let line = self.tables[table].add(entries, &mut self.values);
        self.clear(row);
        self.places.resize(self.places.len().max(row.index() + 1), None);
        self.places[row.index()] = Some(Place { table, line });
        true
    }

    pub fn clear(&mut self, row: Row) {
        let Some(place) = self.places.get_mut(row.index()).and_then(Option::take) else { return };
        let table = &mut self.tables[place.table];
        table.columns.iter().for_each(|column| self.values.release(column.cell(place.line)));
        table.vacant.push(place.line);
        self.tables.release(place.table);
    }

    pub fn entries(&self, row: Row) -> Option<impl Iterator<Item = Entry<'_>>> {
        let Place { table, line } = self.place(row)?;
        let Table { names, columns, .. } = &self.tables[table];
        Some(columns.iter().map(move |it| (&names[it.packed_name.clone()], self.values[it.cell(line)].key())))
    }

    pub fn has(&self, row: Row, name: &str) -> bool {
        let is_it = |column: &Column| column.name.as_ref().and_then(Value::as_str) == Some(name);
        self.place(row).is_some_and(|place| self.tables[place.table].columns.iter().any(is_it))
    }

    pub fn filter(&self, rows: &[Row], test: &impl Test) -> Result<Vec<Row>, Error> {
        let (mut probes, mut passed) = (self.tables.notes::<Vec<Probe>>(), Vec::new());
        let mut verdicts = HashMap::new();
        for &row in rows {
            let Some(Place { table, line }) = self.place(row) else { continue };
            let probes = probes[table.index()].get_or_insert_with(|| self.tables[table].probes(test));
            let passes = any(probes, |Probe { column, name, last }| {
                let cell = column.cell(line);
                let verdict = match *last {
                    Some((last, verdict)) if last == cell => return Ok(verdict),
                    _ if !test.may_pass(&self.values[cell]) => false,
                    _ if !self.values.is_shared(cell) => test.passes(name, &self.values[cell])?,
                    _ => *verdicts
                        .entry((*name, cell))
                        .or_insert_with(|| test.passes(name, &self.values[cell]))
                        .as_ref()
                        .map_err(Error::clone)?,
                };
                *last = Some((cell, verdict));
                Ok(verdict)
            })?;
            if passes {
                passed.push(row);
            }
        }
        Ok(passed)
    }

    fn place(&self, row: Row) -> Option<Place> {
        *self.places.get(row.index())?
    }

    /// The tables and the values that are kept.
    #[cfg(test)]
    pub fn counts(&self) -> [usize; 2] {
        [self.tables.items().count(), self.values.items().count()]
    }
}

/// A column that a test is run on.
struct Probe<'a> {
    column: &'a Column,
    name: &'a Value,
    /// Neighbours often agree.
    last: Option<(Handle, bool)>,
}

impl Table {
    fn new(names: &[u8], entries: &[Entry]) -> Self {
        let unpacked: Vec<_> = entries.iter().map(|(name, _)| msgpack::unpack(name).ok()).collect();
        let last_with: HashMap<_, _> = unpacked.iter().zip(0usize..).collect();
        let mut end = 0;
        let columns = entries.iter().zip(&unpacked).enumerate().map(|(index, ((packed, _), name))| {
            end += packed.len();
            let name = name.clone().filter(|_| last_with[&name] == index);
            Column { packed_name: end - packed.len()..end, name, cells: Vec::with_capacity(1) }
        });
        Self { names: names.into(), columns: columns.collect(), lines: 0, vacant: Vec::new() }
    }

    /// Returns the new line.
    fn add(&mut self, entries: &[Entry], values: &mut Pool<Fact>) -> u32 {
        let line = self.vacant.pop().unwrap_or(self.lines);
        self.lines = self.lines.max(line + 1);
        for (Column { cells, .. }, (_, value)) in self.columns.iter_mut().zip(entries) {
            match cells[..] {
                // Some line holds it, or the table would be gone.
                [common] if values[common].key() == *value => values.hold(common),
                _ => {
                    let cell = values.intern(value, || Fact::new(value));
                    cells.resize(self.lines as usize, cells.first().copied().unwrap_or(cell));
                    cells[line as usize] = cell;
                }
            }
        }
        line
    }

    fn probes(&self, test: &impl Test) -> Vec<Probe<'_>> {
        let named = self.columns.iter().filter_map(|column| Some((column, column.name.as_ref()?)));
        let concerned = named.filter(|(_, name)| test.concerns(name));
        concerned.map(|(column, name)| Probe { column, name, last: None }).collect()
    }
}

impl Keyed for Table {
    fn key(&self) -> &[u8] {
        &self.names
    }
}

impl Column {
    fn cell(&self, line: u32) -> Handle {
        if let [common] = self.cells[..] { common } else { self.cells[line as usize] }
    }
}
