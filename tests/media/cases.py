"""Ordinary but awkward video files, and how to make each.

Pictures are at least 144x144, the smallest that NVDEC takes for HEVC.
"""

from dataclasses import dataclass

from tests.media import edits, fields, mp4
from tests.media.makers import (
    FIXED_CLOCK,
    Maker,
    colour,
    copied,
    cover,
    edited,
    halves,
    joined,
    late_b_frames,
    remux,
    retime,
    spliced,
    two_pass,
    video,
    x264,
    x265,
)


@dataclass(frozen=True)
class Case:
    """A recipe for one file."""

    file: str  # a bare extension is appended to the case's name
    description: str
    make: Maker
    timed: bool = True  # False if the file stores no usable presentation times
    garbled_start: bool = False  # FFmpeg shows grey pictures before the first keyframe; the truth leaves them out
    decoding: str = ""  # options without which the ffmpeg command itself loses frames
    goes_back: bool = False  # playing it reads some packets twice, which a pipe can't


H264 = x264()
VP8 = "-c:v libvpx -pix_fmt yuv420p -b:v 300k -cpu-used 5"
VP9 = "-c:v libvpx-vp9 -b:v 0 -crf 30 -cpu-used 5 -g 25"
MPEG = "-q:v 4 -g 18 -sc_threshold 1000000000"
UNEVEN = retime("if(lt(N,25),N*20,if(lt(N,45),N*90-1750,N*33+815))")
ALTREF = "-auto-alt-ref 1 -lag-in-frames 16"
NO_B = x264("bframes=0")
# With 20 frames in a GOP, three B-frames lead each keyframe.
H264_OPEN = x264("bframes=3:open-gop=1:keyint=20")
HEVC_OPEN = x265("open-gop=1:keyint=20")
MPEG2 = f"-c:v mpeg2video {MPEG} -bf 2"
MPEG4 = f"-c:v mpeg4 {MPEG} -bf 2"
XVID = "-c:v libxvid -q:v 4 -g 18 -bf 2"
VP9_FAST = f"{VP9} -pix_fmt yuv420p -deadline realtime"
AV1 = "-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 6 -crf 35 -g 25"
BT709 = colour("bt709", "tv", "bt709 bt709 bt709")
FRAGMENTS = "-movflags frag_keyframe+empty_moov+default_base_moof+skip_trailer"
TIES = retime("(N-eq(mod(N,10),8))*40")
EARLY = "-output_ts_offset -0.4 -avoid_negative_ts disabled"
IN_DECODE_ORDER = f"{FIXED_CLOCK} -bsf:v setts=ts=N/25/TB"
LATE_VIDEO = "-f lavfi -i sine=d=3.5:r=16000 -itsoffset 0.5 -i a.mp4 -map 0 -map 1 -c:v copy"
PALETTE = "split[a][b];[a]palettegen[p];[b][p]paletteuse"
JPEG = "-pix_fmt yuvj420p -q:v 3 -update 1"
LARGER = (320, 240)
NO_DEPTH = edits.sps_bit_cleared("bitstream_restriction_flag")
# As many pictures are held back as the stream's level allows.
PATIENT = "-strict 1"
LOSSLESS = x264("bframes=0:qp=0:8x8dct=1:analyse=i8x8", "yuv422p")


def _oriented(description: str, undo: str, a: int, b: int, c: int, d: int) -> Case:
    """Store the pictures through the filter `undo`, with the display matrix that puts them right."""
    width, height = 192, 160  # as stored
    x, y = width * (a < 0) + height * (c < 0), width * (b < 0) + height * (d < 0)
    stored = video(f"-vf {undo} {H264}", count=25, size=(width, height) if a else (height, width))
    return Case(".mp4", description, edited(stored, mp4.matrix(a, b, c, d, x, y)))


def _coloured(description: str, matrix: str, span: str, tags: str) -> Case:
    return Case(".mp4", description, video(f"{colour(matrix, span, tags)} {H264}", count=25))


def _tagged_outside(extension: str, description: str, span: str) -> Case:
    """BT.709 whose bitstream says nothing of its colours."""
    untagged = f"-vf scale=out_color_matrix=bt709:out_range={span},format=yuv420p"
    untagged += ",setparams=colorspace=unknown:range=unknown"
    tags = f"-color_range {span} -colorspace bt709 -color_primaries bt709 -color_trc bt709"
    return Case(extension, description, copied(video(f"{untagged} {H264}", count=25), "mp4", after=tags))


# fmt: off
CASES: dict[str, Case] = {
    "plain": Case(".mp4", "Control: constant-rate H.264 with B-frames.", video(H264)),
    # Timing
    "vfr": Case(".mp4", "Frame rate moves between 50, 11 and 30 fps.", video(f"{UNEVEN} {H264}")),
    "edit_trim": Case(".mp4", "Trimmed by stream copy; an edit list hides the first keyframe.",
        remux("-ss 0.4 -i a.mp4 -c copy", a_mp4=video(H264))),
    "edit_two_spans": Case(".mov", "An editor removed the middle through a two-entry edit list.",
        edited(video(H264), mp4.cut_middle), goes_back=True),
    "late_start": Case(".mp4", "The first frame is at 10 s.", video(f"{H264} -output_ts_offset 10")),
    "duplicate_pts": Case(".mkv", "Every tenth frame shares its time with the one before.",
        video(f"{TIES} {NO_B}")),
    "vfr_mov": Case(".mov", "Variable rate with B-frames, in MOV.", video(f"{UNEVEN} {H264}")),
    "vfr_mkv": Case(".mkv", "Variable rate with B-frames, in Matroska.", video(f"{UNEVEN} {H264}")),
    "vfr_webm": Case(".webm", "Variable-rate VP9.", video(f"{UNEVEN} {VP9_FAST}")),
    "vfr_hevc": Case(".mp4", "Variable-rate HEVC with open GOPs.", video(f"{UNEVEN} {HEVC_OPEN}")),
    "vfr_ts": Case(".ts", "Variable rate with B-frames, in MPEG-TS.", video(f"{UNEVEN} {H264}")),
    "ntsc_mkv": Case(".mkv", "29.97 fps, which Matroska rounds to milliseconds.",
        video(f"{retime('round(N*1001/30)')} {H264}")),
    "long_pause": Case(".mp4", "A screen recording that stands still for a minute.",
        video(f"{retime('N*40+gte(N,30)*60000')} {H264}")),
    "negative_start": Case(".ivf", "The first frame is before time zero.", video(f"{VP9_FAST} {EARLY}")),
    "negative_start_mkv": Case(".mkv", "The same in Matroska, whose demuxer gives those frames no time.",
        video(f"{H264} {EARLY}"), timed=False),
    "negative_cts": Case(".mp4", "Negative composition offsets in place of a delay.",
        video(f"{H264} -movflags negative_cts_offsets")),
    "no_edit_list": Case(".mp4", "B-frames with no edit list, so the first frame is late.",
        video(f"{H264} -use_editlist 0")),
    "ts_wrap": Case(".ts", "The 33-bit clock wraps in the middle of a GOP.", video(f"{H264} -output_ts_offset 95441")),
    "duplicate_pts_bframes": Case(".mkv", "Repeated times among reordered frames.",
        copied(video(H264), "mkv", after=r"-bsf:v 'setts=pts=PTS-40*eq(mod(PTS\,480)\,160):dts=DTS-40'")),
    "clock_slip": Case(".ts", "Some frames are stamped 60 ms early.",
        edited(video(NO_B), edits.restamped(slice(10, None, 25), -60))),
    "clock_slip_keyframe": Case(".ts", "A frame is stamped half a second early, just after a keyframe.",
        edited(video(NO_B), edits.restamped(slice(37, 38), -500))),
    "clock_lead": Case(".ts", "Some frames are stamped 100 ms late.",
        edited(video(NO_B), edits.restamped(slice(10, None, 25), 100))),
    "swapped_times": Case(".mkv", "Two frames have each other's times.",
        copied(video(NO_B), "mkv", after=r"-bsf:v 'setts=pts=PTS+40*eq(N\,30)-40*eq(N\,31):dts=DTS-200'")),
    "many_ties": Case(".mkv", "Five frames in a row share each time.", video(f"{retime('floor(N/5)*200')} {NO_B}")),
    "remuxed_raw_mp4": Case(".mp4", "A bare stream with B-frames, copied: its times are in decode order.",
        copied(video(H264), "h264", after=IN_DECODE_ORDER), timed=False),
    "remuxed_raw_mkv": Case(".mkv", "The same mistake in Matroska.",
        copied(copied(video(H264), "h264", after=IN_DECODE_ORDER), "mp4"), timed=False),
    "audio_first": Case(".mp4", "The audio is stream 0 and starts half a second before the video.",
        remux(LATE_VIDEO + " -c:a aac", a_mp4=video(H264))),
    "audio_first_ts": Case(".ts", "The same in MPEG-TS.", remux(LATE_VIDEO + " -c:a mp2 -b:a 32k", a_mp4=video(H264))),
    "edit_trim_open_gop": Case(".mp4", "An edit list that starts after an open GOP's keyframe.",
        copied(video(H264_OPEN), "mp4", "-ss 1")),
    "edit_trim_hevc": Case(".mp4", "An edit list that starts after an HEVC CRA picture.",
        copied(video(HEVC_OPEN), "mp4", "-ss 1")),
    "edit_two_spans_open_gop": Case(".mov", "A two-entry edit list over open GOPs.",
        edited(video(H264_OPEN), mp4.cut_middle)),
    "edit_two_spans_hevc": Case(".mov", "A two-entry edit list over HEVC.",
        edited(video(HEVC_OPEN), mp4.cut_middle), goes_back=True),
    # Reference structure
    "h264_open_gop": Case(".mp4", "Non-IDR keyframes whose leading B-frames need the previous GOP.",
        video(x264("bframes=3:open-gop=1"))),
    "hevc_open_gop": Case(".mp4", "HEVC CRA keyframes with leading pictures.", video(x265())),
    "intra_refresh": Case(".mp4", "Low-latency H.264: one IDR, then only gradual refresh.",
        video(x264("bframes=0:ref=1:intra-refresh=1"))),
    "vp8_altref": Case(".webm", "VP8 with hidden reference frames: more packets than pictures.",
        two_pass(f"{VP8} -g 40 {ALTREF}")),
    "av1": Case(".mp4", "AV1 with frames coded early and shown later.",
        video(AV1, count=50)),
    "h264_open_gop_ts": Case(".ts", "Open GOPs in MPEG-TS.", video(H264_OPEN)),
    "h264_open_gop_mkv": Case(".mkv", "Open GOPs in Matroska.", video(H264_OPEN)),
    "hevc_open_gop_ts": Case(".ts", "CRA keyframes in MPEG-TS.", video(HEVC_OPEN)),
    "hevc_open_gop_mkv": Case(".mkv", "CRA keyframes in Matroska.", video(HEVC_OPEN)),
    "h264_leading_ts": Case(".ts", "Starts on a recovery point, whose leading pictures can't be decoded.",
        copied(video(H264_OPEN), "ts", after="-ss 0.3")),
    "h264_leading_mkv": Case(".mkv", "The same in Matroska.", copied(video(H264_OPEN), "ts", after="-ss 0.3")),
    "h264_leading_mp4": Case(".mp4", "The same in MP4.", copied(video(H264_OPEN), "ts", after="-ss 0.3")),
    "hevc_leading_ts": Case(".ts", "Starts on a CRA picture, whose leading pictures can't be decoded.",
        copied(video(HEVC_OPEN), "ts", after="-ss 0.3")),
    "hevc_leading_mkv": Case(".mkv", "The same in Matroska.", copied(video(HEVC_OPEN), "ts", after="-ss 0.3")),
    "hevc_leading_mp4": Case(".mp4", "The same in MP4.", copied(video(HEVC_OPEN), "ts", after="-ss 0.3")),
    "mpeg2_leading": Case(".ts", "Starts on an open MPEG-2 GOP.", copied(video(MPEG2), "ts", after="-ss 0.3")),
    "hevc_closed_gop": Case(".mp4", "HEVC with IDR keyframes.", video(x265("open-gop=0"))),
    "hevc_radl": Case(".mp4", "IDR keyframes with leading pictures that can be decoded.",
        video(x265("open-gop=0:radl=2:min-keyint=18"))),
    "hevc_temporal_layers": Case(".mp4", "HEVC with its B-frames on a second temporal layer.",
        video(x265("open-gop=1:temporal-layers=1"))),
    "hevc_joined": Case(".ts", "Two HEVC recordings joined; the clock starts again.",
        joined(*halves(HEVC_OPEN, HEVC_OPEN))),
    "no_reorder_depth": Case(".mp4", "B-frames, with a header that does not say how far they are reordered.",
        edited(video(f"{H264} -movflags faststart"), NO_DEPTH), decoding=PATIENT),
    "no_reorder_depth_late": Case(".ts", "The same, where the first B-frame comes after 45 pictures.",
        edited(late_b_frames(H264, 45), NO_DEPTH), decoding=PATIENT),
    "old_x264": Case(".mp4", "Its first packet names an x264 whose bug the decoder must copy.",
        edited(video(f"-vf noise=alls=2 {LOSSLESS}", count=40), edits.old_x264)),
    "old_x264_mkv": Case(".mkv", "The same in Matroska.",
        edited(video(f"-vf noise=alls=2 {LOSSLESS} -write_crc32 0", count=40), edits.old_x264)),
    "start_codes_in_sample": Case(".mp4", "One length spans all the units of the first sample.",
        edited(video(H264), mp4.start_codes(framed=True))),
    "start_codes_in_sample_hevc": Case(".mp4", "The same with HEVC.",
        edited(video(HEVC_OPEN), mp4.start_codes(framed=True))),
    "start_codes_for_lengths": Case(".mp4", "The first sample has start codes in place of lengths.",
        edited(video(H264), mp4.start_codes(framed=False))),
    "strict_pyramid": Case(".mp4", "Blu-ray's strict B-pyramid.", video(x264("bframes=3:b-pyramid=strict"))),
    "deep_pyramid": Case(".mp4", "Sixteen B-frames in a row, and eight references.", video(x264("bframes=16:ref=8"))),
    "slices": Case(".mp4", "Four slices in each picture.", video(x264("bframes=3:slices=4"))),
    "one_gop": Case(".mp4", "Only the first frame is a keyframe.", video(x264("bframes=3:keyint=250"))),
    "all_intra": Case(".mp4", "Every frame is an IDR picture.", video(x264("keyint=1"), count=25)),
    "intra_refresh_ts": Case(".ts", "Gradual refresh in MPEG-TS.", video(x264("bframes=0:ref=1:intra-refresh=1"))),
    "headers_once": Case(".h264", "SPS and PPS come only before the first keyframe.",
        edited(video(H264), edits.headers_once), timed=False),
    "headers_once_ts": Case(".ts", "The same in MPEG-TS.", edited(video(H264), edits.headers_once)),
    "flags_all_key": Case(".mp4", "Every sample is flagged as a keyframe.", edited(video(H264), mp4.all_keyframes)),
    "flags_all_key_hevc": Case(".mp4", "The same with HEVC.", edited(video(HEVC_OPEN), mp4.all_keyframes)),
    "flags_all_key_vp9": Case(".mp4", "The same with VP9.", edited(video(VP9_FAST), mp4.all_keyframes)),
    "flags_all_key_mpeg4": Case(".mp4", "The same with MPEG-4.", edited(video(MPEG4), mp4.all_keyframes)),
    "flags_wrong": Case(".mp4", "The keyframe flags are on other frames.",
        edited(video(H264), mp4.keyframes(0, 10, 23, 41, 60))),
    "flags_missing": Case(".mp4", "Only the first keyframe is flagged.", edited(video(H264), mp4.keyframes(0))),
    "flags_none": Case(".mp4", "No keyframe is flagged.", edited(video(H264), mp4.keyframes())),
    "vp9_altref": Case(".webm", "VP9 with hidden frames inside superframes.",
        two_pass(f"{VP9} -pix_fmt yuv420p -cpu-used 4 {ALTREF}")),
    "av1_webm": Case(".webm", "AV1 in WebM.", video(AV1, count=50)),
    "xvid_packed": Case(".avi", "Xvid with packed B-frames, and placeholders where they belong.",
        video(XVID), timed=False),
    "xvid_bframes": Case(".avi", "Xvid with each B-frame in its own packet.",
        copied(video(XVID), "avi", after="-bsf:v mpeg4_unpack_bframes"), timed=False),
    "mpeg4_bframes": Case(".mp4", "MPEG-4 part 2 with B-frames.", video(MPEG4)),
    "mpeg4_not_coded": Case(".avi", "Repeated pictures are N-VOPs, which give no frame.",
        copied(edited(video(f"-vf \"select='mod(n,10)-7',fps=25\" -c:v mpeg4 {MPEG} -f m4v"),
                      edits.not_coded(range(7, 75, 10))), "m4v")),
    "field_pairs": Case(".h264", "H.264 in which each frame is two field pictures.", fields.bare, timed=False),
    "field_pairs_ts": Case(".ts", "Field pairs in MPEG-TS: two packets for each frame.",
        copied(fields.packet_per_field(), "mp4")),
    "field_pairs_mp4": Case(".mp4", "Field pairs in MP4, a sample for each field.", fields.packet_per_field()),
    "field_pairs_whole": Case(".mp4", "Field pairs in MP4, a sample for each frame.", fields.packet_per_frame),
    # Containers
    "avi_bframes": Case(".avi", "H.264 B-frames in AVI, which has decode times only.",
        video(H264), timed=False),
    "avi_dropped": Case(".avi", "A capture that dropped frames; the header counts the empty slots.",
        video(f"-vf \"select='lt(mod(n,10),7)'\" -fps_mode passthrough -c:v mpeg4 {MPEG}")),
    "ts_plain": Case(".ts", "MPEG-TS: no index, and a start time above zero.", video(H264)),
    "ts_mid_gop": Case(".ts", "A broadcast capture that begins between keyframes.",
        edited(video(H264), edits.tune_in(1 / 8))),
    "ts_discontinuity": Case(".ts", "Two recordings joined; the clock starts again.",
        joined(video(H264, count=36), video(H264, first=36, count=39))),
    "dvd_ps": Case(".mpg", "DVD-like program stream: interlaced MPEG-2, open GOP, wide pixels.",
        video(f"-vf setfield=tff -c:v mpeg2video {MPEG} -bf 2 -flags +ildct+ilme -aspect 16:9 -f vob")),
    "raw_h264": Case(".h264", "Bare H.264 stream with no timestamps.", video(H264), timed=False),
    "fragmented": Case(".mp4", "Fragmented MP4 with no sample table or index.",
        video(f"{H264} {FRAGMENTS}")),
    "browser_webm": Case(".webm", "Like a browser recording: jittery times, no duration, no cues.",
        video(f"{retime('N*37+mod(N*N,13)')} {VP8} -g 40 -deadline realtime -f webm -live 1", piped=True)),
    "truncated": Case(".mp4", "An unfinished download: the index lists frames that are missing.",
        edited(video(f"{NO_B} -movflags faststart"), edits.keep_start(0.7))),
    "cover_first": Case(".mp4", "Cover art (barcode 999) is the first video stream.",
        edited(remux("-i a.mp4 -i b.ppm -map 0 -map 1 -c:0 copy -c:1 mjpeg -disposition:1 attached_pic",
                     a_mp4=video(H264), b_ppm=cover), mp4.tags_first)),
    "gif": Case(".gif", "GIF with uneven delays and partial updates.",
        video(retime("N*40+floor(N/10)*120", f",{PALETTE}"), count=50)),
    "hevc_mid_gop": Case(".ts", "An HEVC capture that begins between keyframes.",
        edited(video(HEVC_OPEN), edits.tune_in(1 / 6)), garbled_start=True),
    "mpeg2_mid_gop": Case(".ts", "An MPEG-2 capture that begins between keyframes.",
        edited(video(MPEG2), edits.tune_in(1 / 8))),
    "mkv_mid_gop": Case(".mkv", "A stream copy that kept the frames before the first keyframe.",
        copied(video(H264), "mkv", after="-ss 0.3 -copyinkf")),
    "m2ts": Case(".m2ts", "A camcorder's transport stream, with 192-byte packets.", video(H264)),
    "raw_hevc": Case(".hevc", "Bare HEVC with open GOPs.", video(HEVC_OPEN), timed=False),
    "raw_mpeg2": Case(".m2v", "Bare MPEG-2 with B-frames.", video(MPEG2), timed=False),
    "raw_mpeg4": Case(".m4v", "Bare MPEG-4 with B-frames.", video(f"{MPEG4} -f m4v"), timed=False),
    "raw_obu": Case(".obu", "Bare AV1.", video(AV1, count=50), timed=False),
    "ivf": Case(".ivf", "VP9 in IVF.", video(VP9_FAST)),
    "mpeg1": Case(".mpg", "MPEG-1 in a program stream, where most packets have no time.",
        video(f"-c:v mpeg1video {MPEG} -bf 2")),
    "flv": Case(".flv", "H.264 with B-frames in FLV.", video(H264)),
    "flv_sorenson": Case(".flv", "Early web video.", video(f"-c:v flv {MPEG}")),
    "wmv": Case(".wmv", "Windows Media Video 8.", video(f"-c:v wmv2 {MPEG}")),
    "theora": Case(".ogv", "Theora in Ogg, with one time for each page.",
        video("-c:v libtheora -pix_fmt yuv420p -q:v 7 -g 18")),
    "ffv1": Case(".mkv", "Lossless FFV1, whose coder's state runs on between keyframes.",
        video("-c:v ffv1 -pix_fmt yuv420p -g 12", count=30)),
    "prores": Case(".mov", "10-bit 4:2:2 ProRes.", video("-c:v prores_ks -pix_fmt yuv422p10le", count=12)),
    "pal8": Case(".avi", "A paletted screen capture.",
        video(f"-vf {PALETTE} -c:v zmbv -pix_fmt pal8 -keyint_min 18", count=50)),
    "apng": Case(".apng", "Animated PNG with partial updates.", video("-pix_fmt rgb24", count=25)),
    "png": Case(".png", "A single PNG image.", video("-update 1", first=7, count=1), timed=False),
    "jpeg": Case(".jpg", "A single JPEG image.", video(JPEG, first=7, count=1), timed=False),
    "jpeg_exif": Case(".jpg", "A portrait photo, stored sideways with an EXIF orientation.",
        edited(video(f"-vf transpose=cclock {JPEG}", first=7, count=1, size=(160, 192)), edits.exif_orientation(6)),
        timed=False),
    "one_frame": Case(".mp4", "A video of one frame.", video(H264, first=7, count=1)),
    "live_mkv": Case(".mkv", "Matroska written to a pipe: B-frames, no duration, no cues.",
        video(f"{H264} -f matroska", piped=True)),
    "fragmented_hevc": Case(".mp4", "Fragmented HEVC with open GOPs.", video(f"{HEVC_OPEN} {FRAGMENTS}")),
    "fragmented_sidx": Case(".mp4", "Fragmented MP4 with a segment index, as DASH serves it.",
        video(f"{H264} -movflags frag_keyframe+dash+global_sidx")),
    "truncated_bframes": Case(".mp4", "An unfinished download with B-frames.",
        edited(video(f"{H264} -movflags faststart"), edits.keep_start(0.7))),
    "truncated_mkv": Case(".mkv", "Matroska that ends inside a cluster, before its cues.",
        edited(video(H264), edits.keep_start(0.7))),
    "truncated_fragmented": Case(".mp4", "A recording that ends inside a fragment.",
        edited(video(f"{H264} {FRAGMENTS}"), edits.keep_start(0.65))),
    # Geometry
    "rotate_90": Case(".mp4", "Portrait phone clip: stored sideways with a rotation matrix.",
        edited(video(f"-vf transpose=cclock {H264}", size=(160, 192)), mp4.matrix(0, 1, -1, 0, 160, 0))),
    "size_change": Case(".ts", "The resolution grows halfway, as in an adaptive stream.",
        remux("-r 25 -i a.h264 -c copy", a_h264=joined(
            video(NO_B, count=36), video(NO_B, first=36, count=39, size=(320, 240))))),
    "odd_size": Case(".webm", "4:2:0 with odd width and height.",
        video(f"{VP9} -pix_fmt yuv420p -deadline realtime", size=(213, 161))),
    "cropped_size": Case(".mp4", "Width and height are even but not multiples of 8.",
        video(H264, size=(214, 166))),
    "interlaced": Case(".mp4", "H.264 coded and flagged as interlaced.",
        video(f"-vf setfield=tff -flags +ildct+ilme {x264('bframes=2:tff=1')}")),
    "rotate_180": _oriented("Stored upside down.", "hflip,vflip", -1, 0, 0, -1),
    "rotate_270": _oriented("Stored sideways, the other way.", "transpose=clock", 0, -1, 1, 0),
    "mirror_horizontal": _oriented("Stored mirrored, as by a front camera.", "hflip", -1, 0, 0, 1),
    "mirror_vertical": _oriented("Stored bottom row first.", "vflip", 1, 0, 0, -1),
    "transposed": _oriented("Mirrored about the main diagonal.", "transpose=cclock_flip", 0, 1, 1, 0),
    "antitransposed": _oriented("Mirrored about the other diagonal.", "transpose=clock_flip", 0, -1, -1, 0),
    "size_shrinks": Case(".ts", "The resolution falls halfway, among B-frames.",
        spliced("ts", *halves(H264, H264, (160, 144)))),
    "size_change_hevc": Case(".ts", "HEVC whose resolution grows halfway.",
        spliced("ts", *halves(HEVC_OPEN, HEVC_OPEN, LARGER))),
    "size_change_webm": Case(".webm", "VP9 whose resolution grows halfway, as in a video call.",
        spliced("webm", *halves(VP9_FAST, VP9_FAST, LARGER))),
    "size_change_vp8": Case(".webm", "The same with VP8.", spliced("webm", *halves(VP8, VP8, LARGER))),
    "size_change_mp4": Case(".mp4", "Two MP4 files of different sizes, joined by stream copy.",
        spliced("mp4", *halves(H264, H264, LARGER))),
    "odd_size_444": Case(".mp4", "4:4:4 H.264 with odd width and height.",
        video(x264(pix="yuv444p"), count=25, size=(213, 161))),
    "cropped_size_hevc": Case(".mp4", "HEVC with a conformance window.", video(x265(), count=25, size=(214, 166))),
    "cropped_corner": Case(".mp4", "The bitstream crops the top and the left too.",
        video(f"-vf pad=iw+64:ih+16:64:16 {H264} -bsf:v h264_metadata=crop_left=64:crop_top=16", count=25)),
    # Colour
    "bt601_full": Case(".avi", "Webcam MJPEG: 4:2:2, BT.601, full range.",
        video("-c:v mjpeg -pix_fmt yuvj422p -q:v 5", count=50)),
    "bt709": Case(".mp4", "BT.709, limited range.",
        video(f"{BT709} {H264}")),
    "bt2020_10bit": Case(".mp4", "Phone HDR: 10-bit HEVC, BT.2020, HLG (truth is not tone-mapped).",
        video(f"{colour('bt2020', 'tv', 'bt2020nc bt2020 arib-std-b67')} {x265(pix='yuv420p10le')}",
              count=50)),
    "alpha": Case(".webm", "VP9 with a half-transparent alpha plane in side data (truth is RGB only).",
        video(f"-vf format=rgba,lut=a=128 {VP9} -pix_fmt yuva420p -deadline realtime", count=50)),
    "bt601": _coloured("BT.601, limited range, and tagged so.", "bt601", "tv", "smpte170m smpte170m smpte170m"),
    "bt601_full_h264": _coloured("BT.601, full range.", "bt601", "pc", "bt470bg bt470bg smpte170m"),
    "bt709_full": _coloured("BT.709, full range.", "bt709", "pc", "bt709 bt709 bt709"),
    "bt2020": _coloured("BT.2020, limited range, 8 bits.", "bt2020", "tv", "bt2020nc bt2020 bt709"),
    "bt2020_full": _coloured("BT.2020, full range.", "bt2020", "pc", "bt2020nc bt2020 bt709"),
    "smpte240m": _coloured("The matrix of early HDTV.", "smpte240m", "tv", "smpte240m smpte240m smpte240m"),
    "fcc": _coloured("The matrix of 1953 NTSC.", "fcc", "tv", "fcc bt470m bt709"),
    "bt709_container_mp4": _tagged_outside(".mp4", "BT.709, tagged only in the colr box.", "tv"),
    "bt709_container_mkv": _tagged_outside(".mkv", "BT.709, full range, tagged only in Matroska's header.", "pc"),
    "bt709_vp9": Case(".webm", "BT.709 in VP9's own header.", video(f"{BT709} {VP9_FAST}", count=25)),
    "yuv422": Case(".mp4", "4:2:2 H.264.", video(x264(pix="yuv422p"), count=25)),
    "yuv444": Case(".mp4", "4:4:4 H.264.", video(x264(pix="yuv444p"), count=25)),
    "yuv444_hevc": Case(".mp4", "4:4:4 HEVC.", video(x265(pix="yuv444p"), count=25)),
    "yuv411": Case(".avi", "4:1:1, as in DV.", video("-c:v ffv1 -pix_fmt yuv411p", count=12)),
    "gray": Case(".mp4", "Monochrome HEVC.", video(x265(pix="gray"), count=25)),
    "gray_h264": Case(".mp4", "Monochrome H.264.", video(x264(pix="gray"), count=25)),
    "gray_16bit": Case(".mkv", "16-bit grey, as from a depth camera.", video("-c:v ffv1 -pix_fmt gray16le", count=12)),
    "h264_10bit": Case(".mp4", "10-bit H.264.", video(x264(pix="yuv420p10le"), count=25)),
    "hevc_12bit": Case(".mp4", "12-bit HEVC.", video(x265(pix="yuv420p12le"), count=25)),
    "vp9_10bit": Case(".webm", "10-bit VP9.", video(f"{VP9} -pix_fmt yuv420p10le -deadline realtime", count=25)),
    "rgb_h264": Case(".mp4", "H.264 that codes RGB, as screen recorders do.",
        video(x264(pix="rgb24").replace("libx264", "libx264rgb"), count=25)),
    "alpha_vp8": Case(".webm", "VP8 with a half-transparent alpha plane in side data.",
        video(f"-vf format=rgba,lut=a=128 {VP8} -pix_fmt yuva420p -auto-alt-ref 0 -g 18", count=50)),
    "alpha_png": Case(".mov", "Half-transparent PNG frames.", video("-vf format=rgba,lut=a=128 -c:v png", count=12)),
    "format_change": Case(".ts", "4:2:0 becomes 4:4:4 halfway.", spliced("ts", *halves(H264, x264(pix="yuv444p")))),
    "depth_change": Case(".ts", "8-bit HEVC becomes 10-bit halfway.",
        spliced("ts", *halves(x265(), x265(pix="yuv420p10le")))),
    "depth_change_webm": Case(".webm", "8-bit VP9 becomes 10-bit halfway.",
        spliced("webm", *halves(VP9_FAST, f"{VP9_FAST} -pix_fmt yuv420p10le"))),
    "matrix_change": Case(".ts", "BT.601 becomes BT.709 halfway.", spliced("ts", *halves(H264, f"{BT709} {H264}"))),
    "matrix_change_mp4": Case(".mp4", "The same in two MP4 files joined by stream copy.",
        spliced("mp4", *halves(H264, f"{BT709} {H264}"))),
    "range_change": Case(".ts", "Limited range becomes full halfway.",
        spliced("ts", *halves(H264, x264(pix="yuvj420p")))),
    # Names and tags
    "name_unicode": Case("vidéo 動画 100%.mp4", "Non-ASCII letters, spaces and a percent sign in the name.",
        video(H264)),
    "name_colon": Case("cam-12:30:05.mp4", "A time in the name, which looks like a protocol in a relative path.",
        video(H264)),
    "latin1_tags": Case(".avi", "The title is Latin-1, so not valid UTF-8.",
        edited(video(f"-c:v mpeg4 {MPEG} -metadata title=caf_cr_me"),
               lambda d: d.replace(b"caf_cr_me", b"caf\xe9cr\xe8me"))),
}
# fmt: on
