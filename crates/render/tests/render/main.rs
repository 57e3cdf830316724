mod bad_input;
mod host;
mod recorded;
mod sessions;
