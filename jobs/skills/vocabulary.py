"""The English words that the built-in checks look for."""


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


VERBS = _set("""
    add analyse analyze append apply ask assign avoid build bump call capture change check choose clean
    close collect commit compare configure confirm consult convert copy count create decide define delete
    deploy describe disable do document don download draft edit enable end ensure enter examine execute
    explain export extract fetch fill filter find fix flag follow format gather generate get give grep group
    identify ignore import include insert inspect install invoke keep label launch leave link list load
    locate log look make map mark measure merge move name note offer open parse pass paste pick pin post
    prefer prepare present print prioritise prioritize propose publish pull push put query quote rank read
    rebase record reject remove rename repeat replace reply report reproduce rerun resolve restart restore
    retry return revert review rewrite roll rotate run save say scan score search see select send set show
    skip sort spawn specify split start state stop store suggest summarise summarize switch tag take tell
    test trace treat try turn update upload use validate verify wait watch wrap write
""")
DIRECTIVES = _set("must never always")
HEDGES = _set("maybe perhaps possibly probably somehow appropriately generally etc stuff")
VAGUE = ("various", "general", "etc", "stuff", "things", "misc", "sometimes", "might", "maybe", "possibly")
FILLER = (
    r"(?i)\b(?:it\s+is\s+(?:important\s+to\s+note|worth\s+(?:noting|mentioning))|it\s+should\s+be\s+noted"
    r"|as\s+mentioned\s+(?:above|earlier|before)|in\s+this\s+section|needless\s+to\s+say|as\s+you\s+know)\b"
)
_FILLING_WORDS = _set("""
    about after all also and any are because been before being between both but can could does each
    every first for from get had has have help helps here how into its just like make many may more most
    need needs new not off once one only other our out over per same see should skill some step such than
    that the their them then there these they this those through under use used user users using very
    want wants was way well were what when whenever where which while who why will with without work
    would you your
""")
COMMON = HEDGES | DIRECTIVES | frozenset(VAGUE) | _FILLING_WORDS
