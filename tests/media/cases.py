"""Ordinary but awkward video files, and how to make each.

Pictures are at least 144x144, the smallest that NVDEC takes for HEVC.
"""

from dataclasses import dataclass

from tests.media import mp4
from tests.media.makers import Maker, colour, cover, edited, joined, remux, retime, two_pass, video, x264, x265


@dataclass(frozen=True)
class Case:
    """A recipe for one file."""

    file: str  # a bare extension is appended to the case's name
    description: str
    make: Maker
    timed: bool = True  # False if the file stores no presentation times


H264 = x264()
VP8 = "-c:v libvpx -pix_fmt yuv420p -b:v 300k -cpu-used 5"
VP9 = "-c:v libvpx-vp9 -b:v 0 -crf 30 -cpu-used 5 -g 25"
MPEG = "-q:v 4 -g 18 -sc_threshold 1000000000"
UNEVEN = retime("if(lt(N,25),N*20,if(lt(N,45),N*90-1750,N*33+815))")
ALTREF = "-auto-alt-ref 1 -lag-in-frames 16"

# fmt: off
CASES: dict[str, Case] = {
    "plain": Case(".mp4", "Control: constant-rate H.264 with B-frames.", video(H264)),
    # Timing
    "vfr": Case(".mp4", "Frame rate moves between 50, 11 and 30 fps.", video(f"{UNEVEN} {H264}")),
    "edit_trim": Case(".mp4", "Trimmed by stream copy; an edit list hides the first keyframe.",
        remux("-ss 0.4 -i a.mp4 -c copy", a_mp4=video(H264))),
    "edit_two_spans": Case(".mov", "An editor removed the middle through a two-entry edit list.",
        edited(video(H264), mp4.cut_middle)),
    "late_start": Case(".mp4", "The first frame is at 10 s.", video(f"{H264} -output_ts_offset 10")),
    "duplicate_pts": Case(".mkv", "Every tenth frame shares its time with the one before.",
        video(f"{retime('(N-eq(mod(N,10),8))*40')} {x264('bframes=0')}")),
    # Reference structure
    "h264_open_gop": Case(".mp4", "Non-IDR keyframes whose leading B-frames need the previous GOP.",
        video(x264("bframes=3:open-gop=1"))),
    "hevc_open_gop": Case(".mp4", "HEVC CRA keyframes with leading pictures.", video(x265())),
    "intra_refresh": Case(".mp4", "Low-latency H.264: one IDR, then only gradual refresh.",
        video(x264("bframes=0:ref=1:intra-refresh=1"))),
    "vp8_altref": Case(".webm", "VP8 with hidden reference frames: more packets than pictures.",
        two_pass(f"{VP8} -g 40 {ALTREF}")),
    "av1": Case(".mp4", "AV1 with frames coded early and shown later.",
        video("-c:v libaom-av1 -pix_fmt yuv420p -cpu-used 6 -crf 35 -g 25", count=50)),
    # Containers
    "avi_bframes": Case(".avi", "H.264 B-frames in AVI, which has decode times only.",
        video(H264), timed=False),
    "avi_dropped": Case(".avi", "A capture that dropped frames; the header counts the empty slots.",
        video(f"-vf \"select='lt(mod(n,10),7)'\" -fps_mode passthrough -c:v mpeg4 {MPEG}")),
    "ts_plain": Case(".ts", "MPEG-TS: no index, and a start time above zero.", video(H264)),
    "ts_mid_gop": Case(".ts", "A broadcast capture that begins between keyframes.",
        edited(video(H264), lambda d: d[len(d) // 188 // 8 * 188 :])),
    "ts_discontinuity": Case(".ts", "Two recordings joined; the clock starts again.",
        joined(video(H264, count=36), video(H264, first=36, count=39))),
    "dvd_ps": Case(".mpg", "DVD-like program stream: interlaced MPEG-2, open GOP, wide pixels.",
        video(f"-vf setfield=tff -c:v mpeg2video {MPEG} -bf 2 -flags +ildct+ilme -aspect 16:9 -f vob")),
    "raw_h264": Case(".h264", "Bare H.264 stream with no timestamps.", video(H264), timed=False),
    "fragmented": Case(".mp4", "Fragmented MP4 with no sample table or index.",
        video(f"{H264} -movflags frag_keyframe+empty_moov+default_base_moof+skip_trailer")),
    "browser_webm": Case(".webm", "Like a browser recording: jittery times, no duration, no cues.",
        video(f"{retime('N*37+mod(N*N,13)')} {VP8} -g 40 -deadline realtime -f webm -live 1", piped=True)),
    "truncated": Case(".mp4", "An unfinished download: the index lists frames that are missing.",
        edited(video(f"{x264('bframes=0')} -movflags faststart"), lambda d: d[: len(d) * 7 // 10])),
    "cover_first": Case(".mp4", "Cover art (barcode 999) is the first video stream.",
        edited(remux("-i a.mp4 -i b.ppm -map 0 -map 1 -c:0 copy -c:1 mjpeg -disposition:1 attached_pic",
                     a_mp4=video(H264), b_ppm=cover), mp4.tags_first)),
    "gif": Case(".gif", "GIF with uneven delays and partial updates.",
        video(retime("N*40+floor(N/10)*120", ",split[a][b];[a]palettegen[p];[b][p]paletteuse"), count=50)),
    # Geometry
    "rotate_90": Case(".mp4", "Portrait phone clip: stored sideways with a rotation matrix.",
        edited(video(f"-vf transpose=cclock {H264}", size=(160, 192)), mp4.matrix(0, 1, -1, 0, 160, 0))),
    "size_change": Case(".ts", "The resolution grows halfway, as in an adaptive stream.",
        remux("-r 25 -i a.h264 -c copy", a_h264=joined(
            video(x264("bframes=0"), count=36), video(x264("bframes=0"), first=36, count=39, size=(320, 240))))),
    "odd_size": Case(".webm", "4:2:0 with odd width and height.",
        video(f"{VP9} -pix_fmt yuv420p -deadline realtime", size=(213, 161))),
    "cropped_size": Case(".mp4", "Width and height are even but not multiples of 8.",
        video(H264, size=(214, 166))),
    "interlaced": Case(".mp4", "H.264 coded and flagged as interlaced.",
        video(f"-vf setfield=tff -flags +ildct+ilme {x264('bframes=2:tff=1')}")),
    # Colour
    "bt601_full": Case(".avi", "Webcam MJPEG: 4:2:2, BT.601, full range.",
        video("-c:v mjpeg -pix_fmt yuvj422p -q:v 5", count=50)),
    "bt709": Case(".mp4", "BT.709, limited range.",
        video(f"{colour('bt709', 'tv', 'bt709 bt709 bt709')} {H264}")),
    "bt2020_10bit": Case(".mp4", "Phone HDR: 10-bit HEVC, BT.2020, HLG (truth is not tone-mapped).",
        video(f"{colour('bt2020', 'tv', 'bt2020nc bt2020 arib-std-b67')} {x265('yuv420p10le')}", count=50)),
    "alpha": Case(".webm", "VP9 with a half-transparent alpha plane in side data (truth is RGB only).",
        video(f"-vf format=rgba,lut=a=128 {VP9} -pix_fmt yuva420p -deadline realtime", count=50)),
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
