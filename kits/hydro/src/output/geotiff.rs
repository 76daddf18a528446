//! Writes the grid as a tiled GeoTIFF, a tile at a time.

use std::io::{self, Seek, Write};

use tiff::TiffResult;
use tiff::encoder::{TiffEncoder, TiffKind};
use tiff::tags::Tag;

use super::tiles::{BANDS, PackedTile, TileStore};
use crate::grid::layout::Layout;
use crate::{TILE, Zone};

const GDAL_METADATA: Tag = Tag::Unknown(42_112);
/// Leaves room for the tables of tiles below the 4 GiB of a classic TIFF.
const LARGEST_CLASSIC: u64 = 4_000_000_000;

pub(crate) fn write(
    out: impl Write + Seek,
    layout: &Layout,
    zone: Zone,
    tiles: &TileStore,
) -> io::Result<()> {
    if tiles.bytes < LARGEST_CLASSIC {
        TiffEncoder::new(out).and_then(|tiff| write_image(tiff, layout, zone, tiles))
    } else {
        TiffEncoder::new_big(out).and_then(|tiff| write_image(tiff, layout, zone, tiles))
    }
    .map_err(io::Error::other)
}

fn write_image<W: Write + Seek, K: TiffKind>(
    mut tiff: TiffEncoder<W, K>,
    layout: &Layout,
    zone: Zone,
    tiles: &TileStore,
) -> TiffResult<()> {
    let mut image = tiff.image_directory()?;
    // All tiles without soundings share these bytes.
    let PackedTile([blank, ..]) = PackedTile::of(&vec![None; TILE * TILE]);
    let blank = (image.write_data(&blank[..])?, blank.len());
    let (mut offsets, mut lengths) = (Vec::new(), Vec::new());
    for band in 0..BANDS.len() {
        for corner in layout.tiles() {
            let (offset, length) = match tiles.packed(corner, band)? {
                Some(bytes) => (image.write_data(&bytes[..])?, bytes.len()),
                None => blank,
            };
            offsets.push(K::convert_offset(offset)?);
            lengths.push(length as u32);
        }
    }
    let (deflate, black_is_zero, separate_planes, floating_point) = (8, 1, 2, 3u16);
    for (tag, value) in [
        (Tag::Compression, deflate),
        (Tag::PhotometricInterpretation, black_is_zero),
        (Tag::PlanarConfiguration, separate_planes),
        (Tag::SamplesPerPixel, BANDS.len() as u16),
        (Tag::TileWidth, TILE as u16),
        (Tag::TileLength, TILE as u16),
    ] {
        image.write_tag(tag, value)?;
    }
    image.write_tag(Tag::ImageWidth, layout.size[0])?;
    image.write_tag(Tag::ImageLength, layout.size[1])?;
    image.write_tag(Tag::BitsPerSample, &[32u16; BANDS.len()][..])?;
    image.write_tag(Tag::SampleFormat, &[floating_point; BANDS.len()][..])?;
    image.write_tag(Tag::ExtraSamples, &[0u16; BANDS.len() - 1][..])?;
    image.write_tag(Tag::TileOffsets, K::convert_slice(&offsets))?;
    image.write_tag(Tag::TileByteCounts, &lengths[..])?;

    let [west, north] = layout.origin();
    image.write_tag(Tag::ModelPixelScaleTag, &[layout.resolution, layout.resolution, 0.0][..])?;
    image.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, west, north, 0.0][..])?;
    let (version, is_projected, pixel_is_area) = ([1, 1, 0, 3], [1024, 0, 1, 1], [1025, 0, 1, 1]);
    let keys = [version, is_projected, pixel_is_area, [3072, 0, 1, zone.epsg()]];
    image.write_tag(Tag::GeoKeyDirectoryTag, keys.as_flattened())?;
    image.write_tag(Tag::GdalNodata, "nan")?;
    let names = (0..).zip(BANDS).map(|(band, name)| {
        format!(r#"<Item name="DESCRIPTION" sample="{band}" role="description">{name}</Item>"#)
    });
    let units =
        (0..2).map(|band| format!(r#"<Item name="UNITTYPE" sample="{band}" role="unittype">m</Item>"#));
    let items: String = names.chain(units).collect();
    image.write_tag(GDAL_METADATA, format!("<GDALMetadata>{items}</GDALMetadata>").as_str())?;
    image.finish()
}
