//! What a header says about how a frame was taken.

use serde::{Deserialize, Serialize};

use super::Instrument;
use crate::fits::Header;

const ARCSECONDS_IN_RADIAN: f64 = 206_264.806;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exposure {
    pub seconds: Option<f64>,
    /// For how long dark current gathered.
    pub dark_seconds: Option<f64>,
    pub filter: Option<String>,
    pub binning: Option<[u32; 2]>,
    /// `IMAGETYP` in small letters. `OBSTYPE` is not read, since some cameras put wrong words there.
    pub kind: String,
    /// Arcseconds for a pixel as binned.
    pub pixel_scale: Option<f64>,
}

impl Exposure {
    pub fn of(header: &Header, instrument: &Instrument) -> Self {
        let keys = &instrument.keys;
        let number = |keys: &[&str]| keys.iter().find_map(|key| header.number(key).filter(|&it| it >= 0.0));
        let own = |key: &Option<String>| key.clone().unwrap_or_default();
        let seconds = number(&[&own(&keys.exposure), "EXPTIME", "EXPOSURE", "EXPMEAS"]);
        let pair = |[x, y]: [&str; 2]| Some([header.number(x)?, header.number(y)?].map(|it| it.abs() as u32));
        let summed = || {
            let text = header.text("CCDSUM")?;
            let mut words = text.split_whitespace();
            Some([words.next()?.parse().ok()?, words.next()?.parse().ok()?])
        };
        let binning = (keys.binning.as_ref().and_then(|[x, y]| pair([x, y])))
            .or_else(|| [["XBINNING", "YBINNING"], ["CCDBIN1", "CCDBIN2"]].into_iter().find_map(pair))
            .or_else(summed);
        // The pixel's size is in micrometres and as binned, the focal length in millimetres.
        let optical = || Some(number(&["XPIXSZ"])? / number(&["FOCALLEN"])? / 1e3 * ARCSECONDS_IN_RADIAN);
        let pixel_scale =
            (instrument.pixel_scale.map(|scale| scale * f64::from(binning.unwrap_or([1, 1])[0])))
                .or_else(|| number(&["PIXSCALE", "SECPIX", "PIXSCAL1", "SECPIX1"]))
                .or_else(optical);
        Self {
            seconds,
            dark_seconds: number(&["DARKTIME"]).filter(|&dark| dark > 0.0).or(seconds),
            filter: [&own(&keys.filter), "FILTER", "FILTNAM", "FILTER1"]
                .into_iter()
                .find_map(|it| header.text(it)),
            binning,
            kind: header.text("IMAGETYP").unwrap_or_default().to_lowercase(),
            pixel_scale: pixel_scale.filter(|scale| scale.is_normal() && *scale > 0.0),
        }
    }

    /// Restates it under the usual keywords, which need no instrument file.
    pub(crate) fn write(&self, header: &mut Header) {
        self.seconds.inspect(|&seconds| header.set("EXPTIME", seconds, "[s] exposure time"));
        self.filter.as_deref().inspect(|&filter| header.set("FILTER", filter, ""));
        for (key, factor) in ["XBINNING", "YBINNING"].into_iter().zip(self.binning.into_iter().flatten()) {
            header.set(key, factor as usize, "");
        }
    }
}
