//! The kernel's tables of interfaces, routes and neighbours, read without starting a program.

pub mod links;
mod netlink;
pub mod routes;
