//! The job cache and the minion's journal.
