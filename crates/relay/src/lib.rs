//! Routing and custody of jobs and returns, without I/O or a clock.
