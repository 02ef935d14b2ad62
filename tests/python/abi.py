"""Print the record of a built library's interface: abi.py LIBRARY > tests/abi.txt"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def output(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def declarations():
    source = re.sub(r"#include.*", "", (INCLUDE / "envmat.h").read_text())
    known = "typedef int size_t, int32_t, int64_t, uint32_t, uint64_t;"
    return CParser().parse(known + output("cc", "-E", "-P", "-undef", "-", text=source)).ext


def statements(node):
    """C statements that print what a compiled program depends on."""
    show, kind = CGenerator().visit, getattr(node, "type", None)
    if isinstance(kind, c_ast.FuncDecl):
        yield f'puts("{show(node)}");'
    elif isinstance(kind, c_ast.Enum):
        for item in kind.values.enumerators:
            yield f'printf("{item.name} = %d\\n", {item.name});'
    elif isinstance(node, c_ast.Typedef) and getattr(kind.type, "decls", None):
        yield f'printf("{node.name}: %zu bytes\\n", sizeof({node.name}));'
        for member in kind.type.decls:
            offset = f"offsetof({node.name}, {member.name})"
            yield f'printf("{node.name}.{member.name} at %zu: {show(member)}\\n", {offset});'


def record(library):
    body = [line for node in declarations() for line in statements(node)]
    body.append('printf("ENVMAT_STATISTICS_WIDTH = %d\\n", ENVMAT_STATISTICS_WIDTH);')
    program = "#include <envmat.h>\n#include <stdio.h>\nint main(void) {" + "".join(body) + "}"
    with tempfile.TemporaryDirectory() as folder:
        output("cc", f"-I{INCLUDE}", "-xc", "-", "-o", f"{folder}/record", text=program)
        layouts = output(f"{folder}/record")
    exported = output("nm", "-Dj", "--defined-only", library).split()
    soname = re.search(r"SONAME\s+(\S+)", output("objdump", "-p", library))[1]
    return (
        layouts + "".join(f"exports {name}\n" for name in sorted(exported)) + f"soname {soname}\n"
    )


if __name__ == "__main__":
    print(record(sys.argv[1]), end="")
