//! The CA, enrolment, renewal and revocation.
