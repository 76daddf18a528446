//! Pixels for plotters to draw on, with a font of their own so that no machine needs one installed.

use std::convert::Infallible;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{BackendColor, BackendCoord, BackendTextStyle, DrawingBackend, DrawingErrorKind};

type Drawn<T = ()> = Result<T, DrawingErrorKind<Infallible>>;

static FONT: LazyLock<FontRef> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in"));

pub(super) struct Canvas<'a> {
    pub pixels: &'a mut [[u8; 3]],
    pub size: (u32, u32),
}

/// The glyphs from a top left corner at the origin, and their width.
fn lay_out(text: &str, height: f64) -> (Vec<Glyph>, i32) {
    let (font, mut pen) = (FONT.as_scaled(height as f32), 0.0);
    let glyphs = text.chars().map(|letter| {
        let glyph = Glyph { position: point(pen, font.ascent().round()), ..font.scaled_glyph(letter) };
        pen += font.h_advance(glyph.id);
        glyph
    });
    (glyphs.collect(), pen.ceil() as i32)
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        self.size
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> Drawn {
        if (0..self.size.0 as i32).contains(&x) && (0..self.size.1 as i32).contains(&y) {
            let pixel = &mut self.pixels[y as usize * self.size.0 as usize + x as usize];
            for (old, new) in pixel.iter_mut().zip(<[u8; 3]>::from(colour.rgb)) {
                *old = (f64::from(*old) + (f64::from(new) - f64::from(*old)) * colour.alpha + 0.5) as u8;
            }
        }
        Ok(())
    }

    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, style: &S, at: BackendCoord) -> Drawn {
        let ((glyphs, width), height, colour) =
            (lay_out(text, style.size()), style.size() as i32, style.color());
        let left = match style.anchor().h_pos {
            HPos::Left => 0,
            HPos::Center => -width / 2,
            HPos::Right => -width,
        };
        let top = match style.anchor().v_pos {
            VPos::Top => 0,
            VPos::Center => -height / 2,
            VPos::Bottom => -height,
        };
        for outline in glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, coverage| {
                let (x, y) = (left + corner.x as i32 + x as i32, top + corner.y as i32 + y as i32);
                let (x, y) = style.transform().transform(x, y);
                let alpha = colour.alpha * f64::from(coverage.min(1.0));
                drop(self.draw_pixel((at.0 + x, at.1 + y), BackendColor { alpha, ..colour }));
            });
        }
        Ok(())
    }

    fn estimate_text_size<S: BackendTextStyle>(&self, text: &str, style: &S) -> Drawn<(u32, u32)> {
        Ok((lay_out(text, style.size()).1 as u32, style.size() as u32))
    }
}
