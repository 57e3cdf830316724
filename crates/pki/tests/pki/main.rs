//! The CA, enrolment and revocation, and the profiles in `certs/`.

mod certificates;
mod enrolment;
mod masters;
mod openssl;
mod registry;
mod rotation;
mod support;
