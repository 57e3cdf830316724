//! Hosts at a cloud provider, from Salt's provider, profile and map files.
