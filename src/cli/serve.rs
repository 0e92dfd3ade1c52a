//! `taskhold serve`.

use std::error::Error;

use super::Settings;

pub async fn run(settings: Settings) -> Result<(), Box<dyn Error>> {
    Ok(settings.load()?.run().await?)
}
