//! `taskhold keygen`.

use std::{
    error::Error,
    io::{Write, stdout},
};

use crate::push::SecretKey;

pub fn run() -> Result<(), Box<dyn Error>> {
    Ok(writeln!(stdout(), "{}", SecretKey::generate().to_hex())?)
}
