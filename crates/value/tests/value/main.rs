mod bad_input;
mod properties;
mod recorded;
