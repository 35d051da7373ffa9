/* A program's own tables, with no separate command. This is the interface of libopscope_tables, which holds
 * the reader and the analyses so that libopscope need not. The rules at the top of opscope.h hold here too.
 */
#ifndef OPSCOPE_TABLES_H
#define OPSCOPE_TABLES_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

/* Writes a table of this process's current or last recording, as the command would.
 *
 * table:  a verb that asks about a trace, such as "summary", "ops", "tasks", "steps" or "stages"; one of
 *         the stages' three, "points", "costs" and "launches"; or "kinds" or "nodes"
 * format: "table", "json" or "csv"; null means "table"
 * path:   null for standard output; a file, which is replaced whole or not at all; or a directory that
 * exists, in which the file is named by table, rank, host and process, so that ranks never collide
 *
 * On failure, opscope_tables_last_error says why. */
OPSCOPE_DETAIL_API opscope_status opscope_write_table(const char* table, const char* format, const char* path)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_API const char* opscope_tables_last_error(void) OPSCOPE_DETAIL_OR(return "")

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_TABLES_H */
