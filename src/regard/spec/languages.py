"""Language codes."""

import re

from regard.errors import RegardError

# Each two-letter code of ISO 639-1, then the other codes in use for the same language.
_CODES = """
aa:aar ab:abk ae:ave af:afr ak:aka am:amh an:arg ar:ara:arb as:asm av:ava ay:aym az:aze ba:bak be:bel bg:bul
bi:bis bm:bam bn:ben bo:bod:tib br:bre bs:bos ca:cat ce:che ch:cha co:cos cr:cre cs:ces:cze cu:chu cv:chv
cy:cym:wel da:dan de:deu:ger dv:div dz:dzo ee:ewe el:ell:gre en:eng eo:epo es:spa et:est:ekk eu:eus:baq
fa:fas:per:pes ff:ful fi:fin fj:fij fo:fao fr:fra:fre fy:fry ga:gle gd:gla gl:glg gn:grn gu:guj gv:glv ha:hau
he:heb:iw hi:hin ho:hmo hr:hrv ht:hat hu:hun hy:hye:arm hz:her ia:ina id:ind:in ie:ile ig:ibo ii:iii ik:ipk
io:ido is:isl:ice it:ita iu:iku ja:jpn jv:jav ka:kat:geo kg:kon ki:kik kj:kua kk:kaz kl:kal km:khm kn:kan
ko:kor kr:kau ks:kas ku:kur kv:kom kw:cor ky:kir la:lat lb:ltz lg:lug li:lim ln:lin lo:lao lt:lit lu:lub
lv:lav:lvs mg:mlg mh:mah mi:mri:mao mk:mkd:mac ml:mal mn:mon mr:mar ms:msa:may:zsm mt:mlt my:mya:bur na:nau
nb:nob nd:nde ne:nep ng:ndo nl:nld:dut nn:nno no:nor nr:nbl nv:nav ny:nya oc:oci oj:oji om:orm or:ori os:oss
pa:pan pi:pli pl:pol ps:pus pt:por qu:que rm:roh rn:run ro:ron:rum ru:rus rw:kin sa:san sc:srd sd:snd se:sme
sg:sag sh:hbs si:sin sk:slk:slo sl:slv sm:smo sn:sna so:som sq:sqi:alb sr:srp ss:ssw st:sot su:sun sv:swe
sw:swa:swh ta:tam te:tel tg:tgk th:tha ti:tir tk:tuk tl:tgl tn:tsn to:ton tr:tur ts:tso tt:tat tw:twi ty:tah
ug:uig uk:ukr ur:urd uz:uzb ve:ven vi:vie vo:vol wa:wln wo:wol xh:xho yi:yid yo:yor za:zha zh:zho:chi:cmn
zu:zul
"""
_TWO_LETTERS = {code: entry[:2] for entry in _CODES.split() for code in entry.split(":")}
_TAG = re.compile(r"([a-z]{2,3})((?:[-_][a-z0-9]{2,8})*)")


def normalize_language(code: str) -> str:
    """The two-letter code if the language has one, else its three-letter code: "en" for "EN-us" or "eng"."""
    parsed = parse_language(code) if isinstance(code, str) else None
    if parsed is None:
        raise RegardError(f"{code!r} is not a language code; use one such as en, de or pt-BR")
    return parsed[0]


def parse_language(code: str) -> tuple[str, frozenset[str]] | None:
    """The language of a tag such as "pt_BR" and its script or region, or None if it is no such tag."""
    match = _TAG.fullmatch(code.strip().lower())
    if match is None or (len(match[1]) == 2 and match[1] not in _TWO_LETTERS):
        return None
    return _TWO_LETTERS.get(match[1], match[1]), frozenset(re.findall(r"[a-z0-9]+", match[2]))


def single_language(code: str) -> str | None:
    """The language that `code` surely names. Other codes may name a group, as "roa" and "mul" do."""
    return _TWO_LETTERS.get(code.lower())
