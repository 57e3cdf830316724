//! What can be tested without a provider.

mod files;
mod signing;
