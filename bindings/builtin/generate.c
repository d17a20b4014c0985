/* Writes the C sources that list the built-in modules. Meson runs it at build time.
 *
 *   generate table OUTPUT [PUBLIC|LUA|TEXT NAME FILE | C NAME FUNCTION]...
 *   generate entries OUTPUT [NAME]...
 *
 * `table` defines rlua_builtins, from modules as sources.txt lists them.
 *
 * `entries` defines a luaopen_ function for each public module, which a stock Lua looks for in
 * relics.so when a script requires that module before `relics`. */
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { WORDS_PER_MODULE = 3 };

/* Writes a file's bytes as the items of a C array. */
static bool write_file(FILE *out, const char *path) {
    FILE *in = fopen(path, "rb");
    if (!in) {
        perror(path);
        return false;
    }
    for (int byte = getc(in); byte != EOF; byte = getc(in)) {
        fprintf(out, byte == '\n' ? "%d,\n" : "%d,", byte);
    }
    bool ok = !ferror(in);
    fclose(in);
    return ok;
}

static bool write_table(FILE *out, int count, char **words) {
    fputs("#include \"bindings/builtin/builtin.h\"\n", out);
    for (int i = 0; i + WORDS_PER_MODULE <= count; i += WORDS_PER_MODULE) {
        if (strcmp(words[i], "C") == 0) {
            fprintf(out, "int %s(lua_State *L);\n", words[i + 2]);
            continue;
        }
        fprintf(out, "static const unsigned char source%d[] = {\n", i);
        if (!write_file(out, words[i + 2])) {
            return false;
        }
        fputs("};\n", out);
    }
    fputs("const rlua_builtin rlua_builtins[] = {\n", out);
    for (int i = 0; i + WORDS_PER_MODULE <= count; i += WORDS_PER_MODULE) {
        fprintf(out, "RLUA_%s_MODULE(\"%s\", ", words[i], words[i + 1]);
        if (strcmp(words[i], "C") == 0) {
            fprintf(out, "%s)\n", words[i + 2]);
        } else {
            fprintf(out, "source%d)\n", i);
        }
    }
    fputs("{0}};\n", out);
    return true;
}

static bool write_entries(FILE *out, int count, char **names) {
    fputs("#include \"bindings/module/module.h\"\n", out);
    for (int i = 0; i < count; i++) {
        fputs("RLUA_ENTRY(luaopen_", out);
        for (const char *at = names[i]; *at; at++) {
            fputc(*at == '.' ? '_' : *at, out);
        }
        fprintf(out, ", \"%s\")\n", names[i]);
    }
    return true;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: generate table|entries OUTPUT ...\n", stderr);
        return 2;
    }
    FILE *out = fopen(argv[2], "w");
    if (!out) {
        perror(argv[2]);
        return 1;
    }
    bool ok = strcmp(argv[1], "table") == 0 ? write_table(out, argc - 3, argv + 3)
                                            : write_entries(out, argc - 3, argv + 3);
    ok = ok && !ferror(out);
    return fclose(out) == 0 && ok ? 0 : 1;
}
