import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;

/** The usual way to load through JDBC: batches of 10,000 rows, with a commit after each. */
final class JdbcLoop {
    private JdbcLoop() {}

    public static void main(String[] arguments) throws IOException, SQLException {
        String sql = "INSERT INTO orders VALUES (?,?,?,?,?,?,?,?,?,?)";
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                PreparedStatement insert = connection.prepareStatement(sql);
                BufferedReader lines = Files.newBufferedReader(Path.of(arguments[1]))) {
            connection.setAutoCommit(false);
            lines.readLine();
            int rows = 0;
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                bind(insert, line);
                insert.addBatch();
                if (++rows % 10_000 == 0) {
                    insert.executeBatch();
                    connection.commit();
                }
            }
            insert.executeBatch();
            connection.commit();
        }
    }

    /** Only the ninth field of an order can be quoted, and only the tenth can be empty. */
    private static void bind(PreparedStatement insert, String line) throws SQLException {
        int start = 0;
        for (int column = 1; column <= 8; column++) {
            int end = line.indexOf(',', start);
            insert.setString(column, line.substring(start, end));
            start = end + 1;
        }
        int last = line.lastIndexOf(',');
        String note = line.substring(start, last);
        if (note.startsWith("\"")) {
            note = note.substring(1, note.length() - 1).replace("\"\"", "\"");
        }
        insert.setString(9, note);
        insert.setString(10, last + 1 == line.length() ? null : line.substring(last + 1));
    }
}
