//! The targeting language, and the inventory it runs on.
