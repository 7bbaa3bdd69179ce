"""Brain data: images, atlases, regions and confounds, reduced to [volume, parcel] series."""
