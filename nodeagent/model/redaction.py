"""Takes passwords, tokens and keys out of text that others wrote. Call it before the text is cut short."""

import re

REDACTED = "<redacted>"

_PASSWORD = r"pass(?:word|wd|phrase)"
_KEY = (
    rf"(?:{_PASSWORD}|token|secret|credentials?|authorization|signature"
    r"|cookie(?!\W{1,4}0(?:x|\b))"  # not a flow's
    r"|(?:api|access|account|secret|private|client|shared)[_-]?key(?:[_-]?data)?|(?<![a-z])(?:auth|pass|psk|pwd|sig))"
)
_QUOTE = r"""\\{0,15}["']"""  # each layer that quotes an error escapes it again
# A quoted value ends at a quote like its first. Punctuation after a bare one is the sentence's.
_VALUE = (
    rf"(?P<secret>(?P<quote>{_QUOTE}).*?(?:(?<!\\)(?P=quote)|$)"
    r"""|(?:(?:Bearer|Basic|Token) )?(?!(?:nil|null|true|false)\b)[^\s"']+(?<![:,;.)\]}\\]))"""
)
# Nor a path, nor a namespace and a name.
_NO_PLAIN_WORD = r"(?!(?-i:[a-z-]{0,63})/)(?=[a-z]{0,15}+(?:[^\s:,;.)\]]|\.\w))"

# Each pattern has a group `secret`.
_AFTER_A_KEY = (
    rf"{_KEY}(?:{_QUOTE})?, ?(?:{_QUOTE})?value(?:{_QUOTE})?: ?{_VALUE}",  # a variable in a container's spec
    rf"{_KEY}(?:=| = |{_QUOTE} ?[:=] ?\[?(?={_QUOTE}|\d)){_VALUE}",
    rf"(?<![\w-])--(?:[a-z]+-){{0,3}}(?:{_PASSWORD}|token) {_VALUE}",
    rf"(?<![\w-])(?:{_PASSWORD}: |(?:{_PASSWORD}|token) (?={_QUOTE})){_VALUE}",
    # A colon also follows a pod's name, and joins the parts of an error: "cannot get token: connection refused".
    rf"(?<![\w./-])[\w.-]{{0,64}}?{_KEY}:(?:\[|| (?={_QUOTE}|Bearer |Basic |Token )| {_NO_PLAIN_WORD}){_VALUE}",
)
# Each of those needs this, which most lines with such a word lack, and which is many times quicker to look for.
_END_OF_A_KEY = re.compile(
    r"(?:pass(?:word|wd|phrase|)|token|secret|credentials?|auth(?:orization)?|sig(?:nature)?|cookie|key(?:[_-]?data)?"
    r"""|psk|pwd)(?:[=:,"'\\]| =)|pass(?:word|wd|phrase) |token """
)
_BEFORE_A_HOST = (
    # Digits and a slash after the colon are a port.
    r"""://(?P<secret>[^\s/:@"'\[]{0,256}:(?!\d+/)[^\s"']{0,512}|[^\s/@"']{1,512})@(?!sha\d)""",
    r"(?<![\w/.:@-])[\w.-]{1,64}:(?P<secret>[^\s/@:]{1,256})@(?!sha\d)[\w\[]",
)
# The patterns, by marks in lower case of which the text must have one. Those are much quicker to look for.
_PATTERNS = {
    ("private key",): (r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?P<secret>(?s:.*?))(?=-----END|\Z)",),
    ("@",): _BEFORE_A_HOST,
    ("pass", "token", "secret", "credential", "auth", "cookie", "signature", "sig=", "key", "psk", "pwd"): _AFTER_A_KEY,
    ("bearer ",): (rf"\bBearer {_NO_PLAIN_WORD}{_VALUE}",),
    ("sha256~",): (r"(?P<secret>sha256~[\w-]{20,})",),  # OpenShift's tokens
    # JSON in base64, as in a JWT, and in decimal. Multus quotes a network's configuration in both ways.
    ("eyj", "[123 34"): (r"(?P<secret>(?-i:\beyJ)[\w+/=-]{12,}(?:\.[\w-]+)*|(?<=\[)123 34(?: \d{1,3}\b)+)",),
}
_BY_MARK = [(mark, patterns) for marks, patterns in _PATTERNS.items() for mark in marks]


def redacted(text: str) -> str:
    lowered = text.lower()
    for patterns in dict.fromkeys([patterns for mark, patterns in _BY_MARK if mark in lowered]):
        if patterns is _AFTER_A_KEY and not _END_OF_A_KEY.search(lowered):
            continue
        for pattern in patterns:
            text = re.sub(pattern, _without_secret, text, flags=re.IGNORECASE | re.MULTILINE)
    return text


def _without_secret(match: re.Match[str]) -> str:
    quote = match.groupdict().get("quote") or ""
    start, end = match.span("secret")
    return f"{match.string[match.start() : start]}{quote}{REDACTED}{quote}{match.string[end : match.end()]}"
