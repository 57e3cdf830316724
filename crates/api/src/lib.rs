//! A relay's HTTP interface.
