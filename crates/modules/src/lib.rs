//! Execution functions and grains.
