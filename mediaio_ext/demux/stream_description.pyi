FFMPEG_KNOWS_CROP: bool
FIELD_ORDERS: tuple[str | None, ...]
